/* The paths that a workload must not read or must not change, under every name that they have. */
#pragma once

#include "netns-setup/workload/mask.h"
#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/user.h"

struct protected_paths {
    struct path_list hidden, read_only;
    struct path_list ancestors; /* all that leads to those */
};

/* Looks at the host's files, so it comes before any mount. */
MUST_USE bool protected_paths_find(struct protected_paths *protected,
                                   const struct workload_spec *spec,
                                   const struct workload_user *user,
                                   const struct mount_table *table, struct error *error);
MUST_USE bool protected_paths_mask(const struct protected_paths *protected, struct masks *masks,
                                   struct error *error);
void protected_paths_free(struct protected_paths *protected);
/* Warns of each of these absolute paths whose folder the calling process can write. */
void protected_paths_warn_of_policies(const char *const *policies);

/* Refuses those that are a way out, and makes safe those that read a guarded file. */
MUST_USE bool protected_paths_check_stdio(const struct protected_paths *protected,
                                          struct error *error);
