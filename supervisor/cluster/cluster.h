/*
 * `serve --cluster DIR`: the policies of a Kubernetes node's pods. The folder holds the catalog:
 *
 *   namespaces.yaml   namespaces: {NAMESPACE: [POLICY, ...], "*": [POLICY, ...]}
 *   POLICY.yaml       read only if namespaces.yaml names it
 *
 * A pod is an attached sandbox whose own layer is chosen from the catalog by its labels `namespace`
 * and `policy`. The catalog and the base policy are reloaded when their files change.
 */
#pragma once

#include "supervisor/sandbox/supervisor.h"

/* The files that a policy was read from. */
struct file_watch {
    struct hashmap files;
    bool incomplete; /* a file could not be added, so the set always counts as changed */
};

struct catalog {
    json_t *namespaces; /* {NAMESPACE: [POLICY]} */
    struct hashmap policies;
};

/* A zeroed cluster is closed, and admits no pod. */
struct cluster {
    struct supervisor *supervisor;
    struct path folder;
    struct catalog catalog;
    struct file_watch catalog_files, base_files;
    struct policy_layer *withdrawn; /* denies everything, for a pod whose policy is gone */
    bool retry;                     /* a pod was busy when the catalog changed */
    ev_timer poll;
    struct job check; /* in the supervisor's `changes` */
};

/* Call cluster_close even after a failure. */
MUST_USE bool cluster_open(struct cluster *cluster, struct supervisor *supervisor,
                           const char *folder, struct error *error);
void cluster_close(struct cluster *cluster);

/*
 * For a new pod, {namespace, policy?}: returns its layer, retained, and adds both members to
 * `labels`. Fails if the catalog does not list that policy for that namespace.
 */
MUST_USE struct policy_layer *cluster_admit(const struct cluster *cluster, const json_t *pod,
                                            json_t *labels, struct error *error);
/* The layer that a pod with these labels should have now. Borrowed; NULL only if it is closed. */
struct policy_layer *cluster_layer(const struct cluster *cluster, const json_t *labels);
