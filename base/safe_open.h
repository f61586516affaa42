/*
 * Root often opens files in folders that a sandbox's user can write, where a planted symbolic link
 * could redirect it to other files. For a user other than root, these functions add no check.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/*
 * As open(2), close-on-exec. In any component of the path, another user's link is followed only if
 * that user also owns its target. Returns -1 on failure.
 */
MUST_USE int safe_open(const char *path, int flags, mode_t mode, struct error *error);
/* Is the caller root, and does any existing part of the absolute `path` belong to another user? */
bool safe_open_is_foreign(const char *path);
