/* Runs the command of a --secret-command flag, and reads the value that it prints. Blocks. */
#pragma once

#include "base/error.h"

#include <jansson.h>

#define SECRET_COMMAND_SECONDS 30
#define SECRET_COMMAND_OUTPUT_MAX (256 * 1024)

struct secret_command {
    const char *text;  /* for /bin/sh */
    json_t *variables; /* from user_command_variables */
    /* Its stderr is ours, and it may prompt on our terminal. Otherwise it has neither. */
    bool attended;
    int cancel_fd; /* a socket whose closing by the peer ends the command, or -1 */
};

/*
 * Runs it as supervisor/host/user_command.h says. Returns the value, and sets *expires_ms to a time
 * since 1970, or to 0 if none was given. No message quotes the command or its output.
 */
MUST_USE json_t *secret_command_run(const struct secret_command *command, uint64_t *expires_ms,
                                    struct error *error);
