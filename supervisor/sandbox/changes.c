#include "supervisor/sandbox/changes.h"

#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/reload.h"

#include <stdlib.h>

static void set_cut(struct tenant *tenant, bool cut, struct caller caller)
{
    const char *action = cut ? "cut" : "resume";
    tenant->cut = cut;
    /* A NEW one has no traffic to stop, and its first record must be `start`. */
    if (tenant->phase == TENANT_NEW || tenant->stopped)
        return;
    swap_log(tenant, action, caller.uid, NULL);
    monitoring_send_cut(tenant, caller.job);
    swap_save_bounded(tenant, caller.job, cut ? CUT_NOT_SAVED : NULL);
}

void change_cut(struct tenant *tenant, struct caller caller)
{
    tenant->cut_by = caller.uid;
    tenant->cut_us = clock_monotonic_us();
    set_cut(tenant, true, caller);
}

void change_resume(struct tenant *tenant, struct caller caller)
{
    set_cut(tenant, false, caller);
}

bool change_reload(struct tenant *tenant, struct policy_layer *own, const char *action,
                   struct caller caller, struct error *error)
{
    CLEANUP(policy_layer_release)
    struct policy_layer *old = policy_layer_retain(tenant->stack.layers[LEVEL_OWN]);
    if (!swap_store(tenant, &tenant->stack, LEVEL_OWN, own, error) ||
        !swap_layer(tenant, &tenant->stack, LEVEL_OWN, own, error))
        return false;
    if (!policy_layer_same_rules(old, own)) {
        policy_layer_replace(&tenant->previous, old);
        tenant->has_previous = true;
    }
    swap_announce(tenant, action, swap_rotated(old, own), caller);
    return true;
}

bool change_assign(struct tenant *tenant, struct policy_layer *own, json_t *labels,
                   struct caller caller, struct error *error)
{
    struct tenant_identity identity = {0};
    if (!identity_make(&identity, tenant->name, labels, error) ||
        !swap_store(tenant, &tenant->supervisor->base, LEVEL_OWN, own, error) ||
        !swap_layer(tenant, &tenant->supervisor->base, LEVEL_OWN, own, error)) {
        json_decref(identity.labels);
        return false;
    }
    json_object_clear(tenant->grants);
    ev_timer_stop(tenant->supervisor->loop, &tenant->expiry);
    policy_layer_release(&tenant->previous);
    tenant->has_previous = false;
    swap_log(tenant, "assign", caller.uid, json_pack("{ss}", "next_id", identity.id));
    tenant_renew(tenant, identity, caller.job);
    return true;
}

struct tenant **tenants_snapshot(const struct supervisor *supervisor, struct error *error)
{
    struct tenant **tenants = calloc(supervisor->by_handle.count + 1, sizeof(struct tenant *));
    if (!tenants) {
        error_memory(error);
        return NULL;
    }
    size_t count = 0;
    LIST_EACH (link, &supervisor->tenants)
        tenants[count++] = tenant_retain(tenant_of(link));
    return tenants;
}

void tenants_snapshot_free(struct tenant ***tenants)
{
    for (struct tenant **each = *tenants; each && *each; each++)
        tenant_release(*each);
    free((void *)*tenants);
}
