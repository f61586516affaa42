/* The default paths of control sockets and stored policies. These functions create no file. */
#pragma once

#include "supervisor/path.h"

/* /run/postern for root, else $XDG_RUNTIME_DIR/postern, else the state folder. */
MUST_USE bool default_runtime_dir(struct path *path, struct error *error);
/* $POSTERN_CONTROL, else control.sock in the runtime folder. */
MUST_USE bool default_daemon_socket(struct path *path, struct error *error);
/* The state folder of a daemon whose socket was named. */
MUST_USE bool default_socket_state(struct path *path, const struct path *socket,
                                   struct error *error);
/* The folder where named runs listen, each on NAME.sock. */
MUST_USE bool default_run_sockets(struct path *path, struct error *error);
MUST_USE bool default_run_socket(struct path *path, const char *name, struct error *error);
