/*
 * Root often works in folders that a sandbox's user can write, where a symbolic link may have been
 * planted to aim it at other files. For any other user, these add no check.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/*
 * As open(2), close-on-exec. Anywhere on the way, another user's link is followed only if it leads
 * to something of that user's. Returns -1 on failure.
 */
MUST_USE int safe_open(const char *path, int flags, mode_t mode, struct error *error);
/* Is this root, and does any existing part of the absolute `path` belong to another user? */
bool safe_open_is_foreign(const char *path);
