/*
 * The daemon as a Kubernetes node's. A pod is an attached sandbox whose own layer comes from the
 * catalog, by its labels `namespace` and `policy`, and follows the catalog as its files change.
 */
#pragma once

#include "supervisor/cluster/catalog.h"
#include "supervisor/supervisor.h"

/* Zeroed, it is closed: it admits no pod. */
struct cluster {
    struct supervisor *supervisor;
    struct path folder;
    struct catalog catalog;
    struct watch catalog_files, base_files;
    struct policy_layer *withdrawn; /* denies everything */
    bool behind;                    /* a pod was busy when the catalog changed */
    ev_timer poll;
    struct job check; /* in the supervisor's `changes` */
};

/* Then cluster_close, in every case. */
MUST_USE bool cluster_open(struct cluster *cluster, struct supervisor *supervisor,
                           const char *folder, struct error *error);
void cluster_close(struct cluster *cluster);

/*
 * For a new pod, {namespace, policy?}: returns its layer, retained, and adds both to `labels`.
 * Fails if its namespace was not given that policy.
 */
MUST_USE struct policy_layer *cluster_admit(const struct cluster *cluster, const json_t *pod,
                                            json_t *labels, struct error *error);
/* The layer that a pod with these labels should have now. Borrowed; NULL only if it is closed. */
struct policy_layer *cluster_layer(const struct cluster *cluster, const json_t *labels);
