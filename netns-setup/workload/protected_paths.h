/* The paths that a workload must not read or must not change, under every name that they have. */
#pragma once

#include "netns-setup/workload/mask.h"
#include "netns-setup/workload/mount_table.h"
#include "netns-setup/workload/userns.h"

struct guarded {
    struct paths hidden, read_only;
    struct paths pinned; /* all that leads to those */
};

/* Looks at the host's files, so it comes before any mount. */
MUST_USE bool guarded_find(struct guarded *guarded, const struct workload_spec *spec,
                           const struct identity *identity, const struct mount_table *table,
                           struct error *error);
MUST_USE bool guarded_cover(const struct guarded *guarded, struct covers *covers,
                            struct error *error);
void guarded_free(struct guarded *guarded);
/* Warns of each of these absolute paths whose folder the calling process can write. */
void guarded_warn_of_policies(const char *const *policies);
