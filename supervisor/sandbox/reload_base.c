/* A new base policy under every tenant at once. Declared in changes.h. */
#include "supervisor/sandbox/reload.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/warn_nonblock.h"

#include <stdlib.h>

/* Fills in a stack for each tenant, in order, and changes none. */
static bool rebase_prepare(struct supervisor *supervisor, struct policy_layer *base,
                           struct policy_stack *stacks, struct error *error)
{
    LIST_EACH (link, &supervisor->tenants) {
        const struct tenant *tenant = tenant_of(link);
        if (!swap_prepare(tenant, stacks++, &tenant->stack, LEVEL_BASE, base, error))
            return error_prefix(error, "it does not suit the sandbox %s", tenant->name);
    }
    return true;
}

static void rebase_commit(struct tenant *tenant, struct policy_stack *stack, const char *action,
                          struct caller caller)
{
    struct error error;
    if (tenant->phase == TENANT_ENDING)
        return;
    /* An old ruleset opens nothing: the proxy judges again whatever reaches it. */
    if (!sandbox_net_set_policy(tenant, stack->policy, &error)) {
        error_prefix(&error, "%s cannot yet reach addresses that are newly allowed", tenant->name);
        waitgroup_fail(caller.job, &error);
    }
    policy_stack_move(&tenant->stack, stack);
    swap_announce(tenant, action, NULL, caller);
}

static bool rebase(struct supervisor *supervisor, struct policy_layer *base, const char *action,
                   struct caller caller, struct error *error)
{
    size_t count = supervisor->by_handle.count;
    CLEANUP(pointer_free) struct policy_stack *stacks = calloc(count + 1, sizeof *stacks);
    if (!stacks)
        return error_memory(error);
    bool ready = policy_stack_derive(&stacks[count], &supervisor->base, LEVEL_BASE, base,
                                     supervisor->archive, error) &&
                 rebase_prepare(supervisor, base, stacks, error);
    if (ready) {
        if (!policy_layer_same_rules(supervisor->base.layers[LEVEL_BASE], base))
            policy_layer_replace(&supervisor->previous_base, supervisor->base.layers[LEVEL_BASE]);
        policy_stack_move(&supervisor->base, &stacks[count]);
        struct policy_stack *next = stacks;
        LIST_EACH (link, &supervisor->tenants)
            rebase_commit(tenant_of(link), next++, action, caller);
    }
    for (size_t i = 0; i <= count; i++)
        policy_stack_free(&stacks[i]);
    return ready;
}

static struct policy_layer *reread(json_t *sources, struct error *error)
{
    struct policy_layer *base =
        sources_check_lasting(sources, error) ? policy_layer_from_sources(sources, error) : NULL;
    if (base && !policy_layer_read_secrets(base, error))
        policy_layer_release(&base);
    return base;
}

bool change_base(struct supervisor *supervisor, bool previous, struct caller caller,
                 struct error *error)
{
    if (previous && !supervisor->previous_base)
        return error_set(error, "there is no previous policy to go back to");
    CLEANUP(policy_layer_release)
    struct policy_layer *base = previous ? policy_layer_retain(supervisor->previous_base)
                                         : reread(supervisor->settings->sources, error);
    bool changed =
        base && rebase(supervisor, base, previous ? "rollback" : "reload", caller, error);
    supervisor->reloads++;
    supervisor->failed_reloads += !changed;
    return changed || error_prefix(error, "the old policy stays");
}

void change_base_unasked(struct supervisor *supervisor)
{
    struct error error;
    if (change_base(supervisor, false, (struct caller){UID_NONE, NULL}, &error))
        remark("reloaded the policy, now %.12s", supervisor->base.digest.hex);
    else
        remark("%s", error.message);
}
