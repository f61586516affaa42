/*
 * A mask is a read-only mount over a path of the host. The kernel removes such a mount when the
 * host replaces the file under it, so each mask is recorded and can be renewed.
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

/*
 * These show a file of WORKLOAD_FOLDER at `target`, or an empty file or folder, or `target` itself.
 * A target that does not exist is skipped.
 */
MUST_USE bool mask_replace(struct masks *masks, const char *name, const char *target,
                           struct error *error);
MUST_USE bool mask_hide(struct masks *masks, const char *target, struct error *error);
MUST_USE bool mask_read_only(struct masks *masks, const char *target, struct error *error);

/* Mounts again the masks that the kernel removed. Returns false if a target is missing for now. */
bool mask_renew(const struct masks *masks);

/*
 * Keeps each of `paths` from being renamed or removed. Sort them with path_list_sort first, and
 * call chdir afterwards.
 */
MUST_USE bool mask_prevent_rename(const struct path_list *paths, struct error *error);
