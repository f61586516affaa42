/* Uid 0 needs no capability to write to a disk or to the kernel's settings: it owns them. */
#pragma once

#include "netns-setup/workload/mount_table.h"

/* Makes the kernel's filesystems read-only, and all but a few harmless devices unusable. */
MUST_USE bool root_guard_apply(const struct mount_table *table, struct error *error);
