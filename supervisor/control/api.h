/* The control API of docs/openapi.yaml, for the daemon and for a named run. */
#pragma once

#include "supervisor/sandbox/supervisor.h"

/* A policy's text, with room for JSON's escapes. */
#define CONTROL_BODY_MAX (POLICY_TEXT_MAX + POLICY_TEXT_MAX / 2)

struct attachments;

/* A zeroed structure is closed, and control_serve then does nothing. */
struct control {
    struct path path;
    int listener;
    struct server *server;
    struct supervisor *supervisor;
    struct attachments *attachments;
};

/*
 * Clients can connect from now on, and wait until control_serve. Fails as control_socket_listen
 * does.
 */
MUST_USE bool control_bind(struct control *control, const struct path *path, struct error *error);
/* `attachments` is NULL for a run. */
MUST_USE bool control_serve(struct control *control, struct supervisor *supervisor,
                            struct attachments *attachments, struct error *error);
/* Call it once the monitors are dismissed. Removes the socket. */
void control_close(struct control *control);
