/* The paths that a workload must not read or must not change, with their bind-mount aliases. */
#pragma once

#include "netns-setup/workload/mask.h"
#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/user.h"

struct protected_paths {
    struct path_list hidden, read_only;
    bool has_view;              /* see file_view.h */
    struct path_list ancestors; /* these, and every folder and link on the way to them */
};

/* Resolves the spec's paths on the host. Call before making any mount. */
MUST_USE bool protected_paths_find(struct protected_paths *protected,
                                   const struct workload_spec *spec,
                                   const struct workload_user *user,
                                   const struct mount_table *table, struct error *error);
MUST_USE bool protected_paths_mask(const struct protected_paths *protected, struct masks *masks,
                                   struct error *error);
void protected_paths_free(struct protected_paths *protected);
/* Warns of each of these absolute paths whose folder the calling process can write. */
void protected_paths_warn_of_policies(const char *const *policies);

/*
 * Descriptors 0 to 2 were opened on the host, so masks do not apply to them. This fails if one
 * would let the command escape, and reopens one that reads a protected file on a read-only mount.
 */
MUST_USE bool protected_paths_check_stdio(const struct protected_paths *protected,
                                          struct error *error);
