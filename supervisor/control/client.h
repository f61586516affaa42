/* One blocking call to the control API. */
#pragma once

#include "supervisor/default_paths.h"

#include <jansson.h>

#define CLIENT_WAIT_SECONDS 120

struct control_call {
    const char *method;
    const char *name;   /* of the sandbox that the path is under, or NULL */
    const char *path;   /* after /v1, or after the sandbox's name */
    const json_t *body; /* may be NULL */
};

/*
 * The reply's object. Otherwise NULL, and `error` has the daemon's message. Its `number` is
 * ENOENT or ECONNREFUSED if nothing listens there, EAGAIN if the daemon is stopping or silent,
 * EINPROGRESS if it is stopped as by Ctrl-Z, ESRCH if there is no such sandbox, and EEXIST if the
 * name is taken or the sandbox busy.
 */
MUST_USE json_t *control_ask(const struct path *socket, const struct control_call *call,
                             struct error *error);

/* The two halves of control_ask. The first returns the connection, which the caller closes, or -1.
 */
MUST_USE int control_send(const struct path *socket, const struct control_call *call,
                          struct error *error);
MUST_USE json_t *control_receive(int fd, const struct path *socket, const struct control_call *call,
                                 struct error *error);
