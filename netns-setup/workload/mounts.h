/* The kernel's mount calls. None follows a symbolic link at its target, and all leave errno set. */
#pragma once

#include "base/error.h"

#include <linux/mount.h>
#include <sys/stat.h>

/* Cuts this namespace off from the host's mounts, both ways. */
MUST_USE bool mounts_make_private(struct error *error);
/* A /proc for the caller's PID namespace. */
MUST_USE bool mount_proc(struct error *error);
/* An empty folder in memory, with the mode and owner that `like` gives. */
MUST_USE bool mount_memory(const char *path, const struct stat *like, struct error *error);

/* A copy of what is mounted at and below `path`, attached nowhere yet; or -1. */
MUST_USE int mount_copy(int folder, const char *path);
MUST_USE bool mount_attach(int copy, int folder, const char *path);
/* `set` and `clear` are MOUNT_ATTR_ flags. An empty `path` means `folder` itself. */
MUST_USE bool mount_change(int folder, const char *path, uint64_t set, uint64_t clear,
                           bool and_below);
/* Shows `source` at `target`, which may be the same path, read-only. */
MUST_USE bool mount_read_only(const char *source, const char *target);

/* The id of the mount that `path` is on, or 0. */
uint64_t mount_id(const char *path);
bool mount_is_at(const char *path);
