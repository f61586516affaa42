/*
 * Detects that the file at a path was changed: in place, by a rename, or by replacing a symbolic
 * link.
 */
#pragma once

#include "base/common.h"

/* A zeroed stamp stands for a file that does not exist. */
struct file_stamp {
    uint64_t device, inode, size, changed_seconds, changed_nanoseconds;
};

/* True if the file differs from the stamp, which is brought up to date. Call it before reading. */
bool file_stamp_update(struct file_stamp *stamp, const char *path);
