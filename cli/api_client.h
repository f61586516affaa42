/* What the commands that talk to a daemon, or to a named run, have in common. */
#pragma once

#include "cli/command.h"
#include "cli/renewer.h"
#include "supervisor/control/client.h"

#define CONTROL_FLAG \
    { \
        "control", "SOCKET", false, \
            "the daemon's socket (default: $POSTERN_CONTROL, or the usual one)" \
    }

/* The socket of --control, or else the usual one. */
MUST_USE bool api_find_daemon(const struct arguments *arguments, struct path *socket,
                              struct error *error);

/* For a command with no other flags. */
extern const struct flag_group api_groups[];

/*
 * Makes the call at the socket of --control; without that flag, at the run called `call->name` if
 * there is one; otherwise at the daemon.
 */
MUST_USE json_t *api_ask(const struct arguments *arguments, const struct control_call *call,
                         struct error *error);
/* As api_ask, but reports any failure and returns the exit status. */
int api_do(const struct arguments *arguments, const struct control_call *call);

struct api_visitor {
    bool (*visit)(struct api_visitor *visitor, const struct path *socket, struct error *error);
    bool may_find_none; /* finding no socket is not a failure */
    size_t found;       /* sockets at which something listens */
    bool failed;
};

/* Visits --control, or else the daemon and every named run. Reports each failure and continues. */
void api_visit_all(const struct arguments *arguments, struct api_visitor *visitor);

/* Calls that have been sent and not yet answered. */
#define API_PENDING_MAX 256

struct api_list {
    const struct control_call *call;
    const char *key;
    struct api_visitor visitor;
    json_t *items; /* the arrays that the replies have under `key`, joined */
    bool held;     /* any reply says that a hold is in force */
    struct api_pending *pending;
    size_t pending_count;
};

/* Makes the call at every socket of api_visit_all. Call api_list_free afterwards. */
void api_gather(const struct arguments *arguments, struct api_list *list);
void api_list_free(struct api_list *list);
/* Prints the items, which are strings, and returns the exit status. */
int api_print_names(const struct api_list *list);
/* The request body of `cut` and `resume`, from NAME, --all or --label. NULL on a usage error. */
MUST_USE json_t *api_selection(const struct arguments *arguments, struct error *error);

enum api_variables {
    API_VARIABLES_REQUIRED,
    API_VARIABLES_OPTIONAL, /* a secret whose variable is not set is left out */
    API_VARIABLES_IGNORED,  /* only secrets from files are read */
};

/*
 * Reads a policy and its secrets into `body`. The client does this, because the files and variables
 * are the caller's.
 */
MUST_USE bool api_add_policy(json_t *body, json_t *sources, enum api_variables variables,
                             struct renewer_task *task, struct error *error);
/* A body with the labels and the policy that the flags give. Fills in `task`. */
MUST_USE json_t *api_sandbox_body(const struct arguments *arguments, struct renewer_task *task,
                                  struct error *error);

/* Prints a one-line confirmation, if standard output is a terminal. */
void api_confirm(const char *format, ...) PRINTF_LIKE(1, 2);
/* Both return the exit status. */
int api_failed(const struct error *error);
int api_print(const json_t *value);
