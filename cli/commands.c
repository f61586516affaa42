#include "cli/commands.h"

/* Confining a command. */

/* The daemon and its clients. */

/* Policies. */

/* Logs. */

/* Setting up. */
extern const struct command command_ca;

const struct command *const commands[] = {
    /* Confining a command. */
    /* The daemon and its clients. */
    /* Policies. */
    /* Logs. */
    /* Setting up. */
    &command_ca,
    NULL,
};
