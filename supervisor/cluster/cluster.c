#include "supervisor/cluster/cluster.h"

#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"
#include "supervisor/warn_nonblock.h"

/* Polling sees every way in which a path comes to lead elsewhere, the kubelet's links included. */
#define POLL_SECONDS 1

static const struct caller nobody = {UID_NONE, NULL};

struct policy_layer *cluster_admit(const struct cluster *cluster, const json_t *pod, json_t *labels,
                                   struct error *error)
{
    const char *namespace = json_member_string(pod, "namespace");
    const char *name = json_member_string(pod, "policy");
    if (!cluster->supervisor) {
        error_set(error, "this daemon has no policies for pods; start it with --cluster DIR");
        return NULL;
    }
    if (json_object_size(pod) > (size_t) !!namespace + !!name) {
        error_set(error, "`pod` has only the members `namespace` and `policy`");
        return NULL;
    }
    struct policy_layer *own = catalog_select(&cluster->catalog, namespace, &name, error);
    if (own && (json_object_set_new(labels, "namespace", json_string(namespace)) != 0 ||
                json_object_set_new(labels, "policy", json_string(name)) != 0)) {
        error_memory(error);
        return NULL;
    }
    return policy_layer_retain(own);
}

struct policy_layer *cluster_layer(const struct cluster *cluster, const json_t *labels)
{
    const char *name = json_member_string(labels, "policy");
    struct error ignored;
    struct policy_layer *own =
        name ? catalog_select(&cluster->catalog, json_member_string(labels, "namespace"), &name,
                              &ignored)
             : NULL;
    return own ? own : cluster->withdrawn;
}

static bool same_layer(const struct policy_layer *a, const struct policy_layer *b)
{
    return policy_layer_same_rules(a, b) && json_equal(a->secrets, b->secrets);
}

/* Returns how many pods could not follow; `error` is about the last. */
static size_t update_pods(struct cluster *cluster, struct error *error)
{
    CLEANUP(tenants_snapshot_free)
    struct tenant **tenants = tenants_snapshot(cluster->supervisor, error);
    size_t failures = 0;
    cluster->behind = !tenants;
    for (struct tenant **each = tenants; each && *each; each++) {
        struct tenant *tenant = *each;
        struct policy_layer *own =
            tenant->pod ? cluster_layer(cluster, tenant->identity.labels) : NULL;
        if (!own || same_layer(own, tenant->stack.layers[LEVEL_OWN]))
            continue;
        if (tenant->phase != TENANT_RUNNING) {
            cluster->behind = true;
        } else if (!change_reload(tenant, own, own == cluster->withdrawn ? "withdraw" : "reload",
                                  nobody, error)) {
            error_prefix(error, "%s", tenant->name);
            failures++;
        }
    }
    return failures;
}

static bool reread_catalog(struct cluster *cluster)
{
    CLEANUP(catalog_free) struct catalog fresh = {0};
    struct error error;
    watch_free(&cluster->catalog_files);
    bool good = catalog_read(&fresh, &cluster->folder, &cluster->catalog_files, &error);
    /* Part may be from before a change and part from after. The next poll reads it whole. */
    if (watch_changed(&cluster->catalog_files))
        return false;
    cluster->supervisor->reloads++;
    if (!good) {
        cluster->supervisor->failed_reloads++;
        remark("the pods' old policies stay: %s", error.message);
        return false;
    }
    struct catalog old = cluster->catalog;
    cluster->catalog = fresh;
    fresh = old;
    return true;
}

/* The kubelet replaces every file of a ConfigMap when one changes; that alone is no reload. */
static void reread_base(struct cluster *cluster)
{
    struct supervisor *supervisor = cluster->supervisor;
    struct error error;
    watch_free(&cluster->base_files);
    CLEANUP(policy_layer_release)
    struct policy_layer *base =
        watch_read(&cluster->base_files, supervisor->settings->sources, &error);
    if (!base || !same_layer(base, supervisor->base.layers[LEVEL_BASE]))
        change_base_unasked(supervisor);
}

static bool check_files(struct job *job, struct error *error)
{
    struct cluster *cluster = CONTAINER_OF(job, struct cluster, check);
    bool catalog_changed = watch_changed(&cluster->catalog_files);
    bool base_changed = watch_changed(&cluster->base_files);
    if (cluster->supervisor->stopping || !(catalog_changed || base_changed || cluster->behind))
        return true;
    bool reloaded = catalog_changed && reread_catalog(cluster);
    /* A new base may suit only the pods' new layers, or those only the new base. */
    (void)update_pods(cluster, error);
    if (catalog_changed || base_changed)
        reread_base(cluster);
    size_t failures = update_pods(cluster, error);
    if (failures) {
        cluster->supervisor->failed_reloads++;
        remark("pods that keep their old policy: %zu, such as %s", failures, error->message);
    }
    if (reloaded)
        remark("reloaded the pods' policies");
    return true;
}

static void on_poll(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct cluster *cluster = CONTAINER_OF(timer, struct cluster, poll);
    job_queue_add(&cluster->supervisor->changes, &cluster->check, check_files);
}

bool cluster_open(struct cluster *cluster, struct supervisor *supervisor, const char *folder,
                  struct error *error)
{
    /* The base was read before it could be watched, so the first poll looks at it again. */
    *cluster = (struct cluster){.supervisor = supervisor, .base_files.incomplete = true};
    ev_timer_init(&cluster->poll, on_poll, POLL_SECONDS, POLL_SECONDS);
    ev_timer_start(supervisor->loop, &cluster->poll);
    CLEANUP(json_release) json_t *nothing = json_pack("{ss}", "policy", "deny: ['*']");
    if (!nothing)
        return error_memory(error);
    cluster->withdrawn = policy_layer_import(nothing, NULL, error);
    return cluster->withdrawn && path_absolute(&cluster->folder, folder, error) &&
           catalog_read(&cluster->catalog, &cluster->folder, &cluster->catalog_files, error);
}

void cluster_close(struct cluster *cluster)
{
    if (!cluster->supervisor)
        return;
    ev_timer_stop(cluster->supervisor->loop, &cluster->poll);
    supervisor_turn(cluster->supervisor, &cluster->supervisor->changes.count, 0);
    catalog_free(&cluster->catalog);
    watch_free(&cluster->catalog_files);
    watch_free(&cluster->base_files);
    policy_layer_release(&cluster->withdrawn);
}
