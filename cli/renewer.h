/* The flag --secret-command, and the renewer that `attach` and `assign` leave behind. */
#pragma once

#include "cli/command.h"
#include "rules/policy.h"

#include <jansson.h>

#define SECRET_COMMAND_FLAG \
    { \
        "secret-command", "VAR=COMMAND", true, \
            "get the secret VAR from this shell command, and renew it" \
    }

/* {NAME: COMMAND}. NULL is wrong usage. */
MUST_USE json_t *secret_command_flags(const struct arguments *arguments, struct error *error);

/* What a renewer is to keep fresh for an attached sandbox: see supervisor/host/renewer.h. */
struct renewer_task {
    json_t *commands; /* from secret_command_flags, or NULL */
    json_t *states;
};

/* Runs the commands for the first time. Returns {NAME: VALUE} for their secrets. */
MUST_USE json_t *renewer_task_prepare(struct renewer_task *task, const struct policy *policy,
                                      struct error *error);
void renewer_task_free(struct renewer_task *task);
/*
 * Starts a renewer, if the task needs one, for the sandbox that the daemon has just described. The
 * sandbox works without, so a failure is only a warning.
 */
void renewer_task_start(const struct renewer_task *task, const struct arguments *arguments,
                        const json_t *sandbox);
