#include "cli/commands.h"

/* Confining a command. */
extern const struct command command_run, command_worker;

/* The daemon and its clients. */

/* Policies. */

/* Logs. */

/* Setting up. */
extern const struct command command_ca;
extern const struct command command_doctor;

const struct command *const commands[] = {
    /* Confining a command. */
    &command_run,
    &command_worker,
    /* The daemon and its clients. */
    /* Policies. */
    /* Logs. */
    /* Setting up. */
    &command_ca,
    &command_doctor,
    NULL,
};
