#include "supervisor/sandbox/changes.h"

#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/sandbox/renewal.h"

#include <stdlib.h>

static void set_cut(struct sandbox *sandbox, bool cut, struct caller caller)
{
    const char *action = cut ? "cut" : "resume";
    sandbox->cut = cut;
    /* A NEW sandbox has no traffic to stop, and its first record must be `start`. */
    if (sandbox->phase == SANDBOX_NEW || sandbox->stopped)
        return;
    change_log(sandbox, action, caller, NULL);
    monitoring_send_cut(sandbox, caller.job);
    sandbox_save_bounded(sandbox, caller.job, cut ? CUT_NOT_SAVED : NULL);
}

void change_cut(struct sandbox *sandbox, struct caller caller)
{
    sandbox->cut_by = caller.uid;
    sandbox->cut_us = clock_monotonic_us();
    set_cut(sandbox, true, caller);
}

void change_resume(struct sandbox *sandbox, struct caller caller)
{
    set_cut(sandbox, false, caller);
}

bool change_reload(struct sandbox *sandbox, struct policy_layer *own, const char *action,
                   struct caller caller, struct error *error)
{
    CLEANUP(policy_layer_release)
    struct policy_layer *old = policy_layer_retain(sandbox->stack.layers[LAYER_OWN]);
    if (!change_store(sandbox, &sandbox->stack, LAYER_OWN, own, error) ||
        !change_layer(sandbox, &sandbox->stack, LAYER_OWN, own, error))
        return false;
    if (!policy_layer_same_rules(old, own)) {
        policy_layer_replace(&sandbox->previous, old);
        sandbox->has_previous = true;
    }
    renewal_follow_reload(sandbox->renewal, old, own);
    change_announce(sandbox, action, change_rotated_secrets(old, own), caller);
    return true;
}

bool change_assign(struct sandbox *sandbox, struct policy_layer *own, json_t *labels,
                   struct caller caller, struct error *error)
{
    struct sandbox_identity identity = {0};
    if (!sandbox_identity_make(&identity, sandbox->name, labels, error) ||
        !change_store(sandbox, &sandbox->supervisor->base, LAYER_OWN, own, error) ||
        !change_layer(sandbox, &sandbox->supervisor->base, LAYER_OWN, own, error)) {
        json_decref(identity.labels);
        return false;
    }
    json_object_clear(sandbox->grants);
    ev_timer_stop(sandbox->supervisor->loop, &sandbox->expiry);
    policy_layer_release(&sandbox->previous);
    sandbox->has_previous = false;
    renewal_dismiss(sandbox->renewal);
    renewal_free(&sandbox->renewal);
    json_release(&sandbox->last_secrets);
    json_release(&sandbox->retired_values);
    change_log(sandbox, "assign", caller, json_pack("{ss}", "next_id", identity.id));
    sandbox_renew(sandbox, identity, caller.job);
    return true;
}

struct sandbox **sandboxes_snapshot(const struct supervisor *supervisor, struct error *error)
{
    struct sandbox **sandboxes = calloc(supervisor->by_handle.count + 1, sizeof(struct sandbox *));
    if (!sandboxes) {
        error_memory(error);
        return NULL;
    }
    size_t count = 0;
    LIST_EACH (link, &supervisor->sandboxes)
        sandboxes[count++] = sandbox_retain(sandbox_of(link));
    return sandboxes;
}

void sandboxes_snapshot_free(struct sandbox ***sandboxes)
{
    for (struct sandbox **each = *sandboxes; each && *each; each++)
        sandbox_release(*each);
    free((void *)*sandboxes);
}
