/* What the commands that talk to a daemon, or to a named run, have in common. */
#pragma once

#include "cli/command.h"
#include "supervisor/control/client.h"

#define CONTROL_FLAG \
    { \
        "control", "SOCKET", false, \
            "the daemon's socket (default: $POSTERN_CONTROL, or the usual one)" \
    }

/* For a command with no other flags. */
extern const struct flag_group api_groups[];

/*
 * The socket of --control; else of the run called `name`, if that is not NULL;
 * else the daemon's.
 */
MUST_USE json_t *api_ask(const struct arguments *arguments, const struct control_call *call,
                         struct error *error);
/* Asks, and returns the exit status, having reported any failure. */
int api_do(const struct arguments *arguments, const struct control_call *call);
/*
 * Asks --control, or else the daemon and every named run, and joins the arrays that their replies
 * have under `key`. Reports each failure and sets *failed, but carries on with the rest.
 */
MUST_USE json_t *api_ask_all(const struct arguments *arguments, const struct control_call *call,
                             const char *key, bool *failed);

/* Reads a policy and its secrets here, where the caller's files and variables are, into `body`. */
MUST_USE bool api_add_policy(json_t *body, json_t *sources, bool keep_unset, struct error *error);
/* A body with the labels and the policy that the flags give. */
MUST_USE json_t *api_sandbox_body(const struct arguments *arguments, struct error *error);

/* Both return the exit status. */
int api_failed(const struct error *error);
int api_print(const json_t *value);
