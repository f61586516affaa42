/* Paths, and the names that become part of them. */
#pragma once

#include "base/error.h"

#include <limits.h>

#define SANDBOX_NAME_MAX 128

struct path {
    char text[PATH_MAX];
};

MUST_USE bool path_format(struct path *path, struct error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Puts the working folder before a relative path. Resolves no link. */
MUST_USE bool path_absolute(struct path *path, const char *given, struct error *error);
/* The path of a file that is installed in the same folder as `postern`. */
MUST_USE bool path_beside_program(struct path *path, const char *name, struct error *error);
/* The part of an absolute path before its last slash. */
struct path path_parent(const struct path *path);

/* A sandbox's name becomes part of paths and URLs, so only a few characters are allowed. */
MUST_USE bool name_check(const char *name, struct error *error);
