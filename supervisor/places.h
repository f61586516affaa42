/* Where control sockets and kept policies are, unless flags say otherwise. Nothing is made here. */
#pragma once

#include "base/error.h"

#include <limits.h>

#define TENANT_NAME_MAX 128

struct path {
    char text[PATH_MAX];
};

MUST_USE bool path_format(struct path *path, struct error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Puts the working folder before a relative path. Resolves no link. */
MUST_USE bool path_absolute(struct path *path, const char *given, struct error *error);
/* All before the last slash of an absolute path. */
struct path path_parent(const struct path *path);

/* A sandbox's name becomes part of paths and URLs, so it is kept plain. */
MUST_USE bool name_check(const char *name, struct error *error);

/* /run/postern for root, else $XDG_RUNTIME_DIR/postern, else the state folder. */
MUST_USE bool place_runtime(struct path *path, struct error *error);
/* $POSTERN_CONTROL, else control.sock in the runtime folder. */
MUST_USE bool place_daemon_socket(struct path *path, struct error *error);
/* The folder where named runs listen, each on NAME.sock. */
MUST_USE bool place_run_sockets(struct path *path, struct error *error);
MUST_USE bool place_run_socket(struct path *path, const char *name, struct error *error);
