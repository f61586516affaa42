/*
 * Read-only mounts over paths of the host. The kernel takes such a mount away when the host
 * replaces the file under it, so each is remembered, and made again.
 */
#pragma once

#include "base/text.h"
#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/workload.h"

#define EMPTY_FILE WORKLOAD_FOLDER "/.empty"
#define EMPTY_DIR WORKLOAD_FOLDER "/.empty.d"

struct masks {
    struct path_list sources, targets; /* in pairs */
};

/* Makes WORKLOAD_FOLDER, in a /run that is already the sandbox's own. */
MUST_USE bool mask_make_dir(struct error *error);
/* After this nothing can be added to WORKLOAD_FOLDER. */
MUST_USE bool mask_seal_dir(struct error *error);
/* Makes the file `name` in WORKLOAD_FOLDER. */
MUST_USE bool mask_write_file(const char *name, struct text content, struct error *error);

/* All three pass over a target that does not exist. */
MUST_USE bool mask_replace(struct masks *masks, const char *name, const char *target,
                           struct error *error);
MUST_USE bool mask_hide(struct masks *masks, const char *target, struct error *error);
MUST_USE bool mask_read_only(struct masks *masks, const char *target, struct error *error);

/* Makes again those that have gone. False if some target is missing, so that it must be retried. */
bool mask_renew(const struct masks *masks);

/* Keeps each of `paths`, sorted by path_list_sort, from being renamed or removed. Call chdir after.
 */
MUST_USE bool mask_prevent_rename(const struct path_list *paths, struct error *error);
