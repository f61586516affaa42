#include "cli/commands.h"

/* Confining a command. */

/* The daemon and its clients. */

/* Policies. */

/* Logs. */

/* Setting up. */

const struct command *const commands[] = {
    /* Confining a command. */
    /* The daemon and its clients. */
    /* Policies. */
    /* Logs. */
    /* Setting up. */
    NULL,
};
