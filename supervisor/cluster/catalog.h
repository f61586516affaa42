/*
 * The operator's policies for pods, as one folder holds them:
 *
 *   namespaces.yaml   namespaces: {NAMESPACE: [POLICY, ...], "*": [POLICY, ...]}
 *   POLICY.yaml       read only if the mapping names it
 */
#pragma once

#include "supervisor/cluster/watch.h"
#include "supervisor/path.h"

#define CATALOG_MAPPING_MAX (1024 * 1024)
#define CATALOG_POLICIES_MAX 1024

/* Zeroed, it gives nothing to anyone. */
struct catalog {
    json_t *given; /* {NAMESPACE: [POLICY]} */
    struct hashmap policies;
};

/* Adds each file that it tries to `watch`. Call catalog_free in every case. */
MUST_USE bool catalog_read(struct catalog *catalog, const struct path *folder, struct watch *watch,
                           struct error *error);
void catalog_free(struct catalog *catalog);

/*
 * The policy called *name, if the namespace was given it. If *name is NULL, it is set to the first
 * that the namespace was given. Both results are borrowed from the catalog.
 */
struct policy_layer *catalog_select(const struct catalog *catalog, const char *namespace,
                                    const char **name, struct error *error);
