/*
 * Read-only mounts over paths of the host. The kernel takes such a mount away when the host
 * replaces the file under it, so each is remembered, and made again.
 */
#pragma once

#include "base/text.h"
#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/workload.h"

#define COVER_EMPTY_FILE WORKLOAD_FOLDER "/.empty"
#define COVER_EMPTY_FOLDER WORKLOAD_FOLDER "/.empty.d"

struct covers {
    struct paths sources, targets; /* in pairs */
};

/* Makes WORKLOAD_FOLDER, in a /run that is already the sandbox's own. */
MUST_USE bool covers_make_folder(struct error *error);
/* After this nothing can be added to WORKLOAD_FOLDER. */
MUST_USE bool covers_seal_folder(struct error *error);
/* Makes the file `name` in WORKLOAD_FOLDER. */
MUST_USE bool covers_write(const char *name, struct text content, struct error *error);

/* All three pass over a target that does not exist. */
MUST_USE bool covers_show(struct covers *covers, const char *name, const char *target,
                          struct error *error);
MUST_USE bool covers_hide(struct covers *covers, const char *target, struct error *error);
MUST_USE bool covers_freeze(struct covers *covers, const char *target, struct error *error);

/* Makes again those that have gone. False if some target is missing, so that it must be retried. */
bool covers_renew(const struct covers *covers);

/* Keeps each of `paths`, sorted by paths_sort, from being renamed or removed. Call chdir after. */
MUST_USE bool covers_pin(const struct paths *paths, struct error *error);
