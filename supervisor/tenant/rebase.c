/* A new base policy under every tenant at once. Declared in changes.h. */
#include "supervisor/remark.h"
#include "supervisor/tenant/swap.h"
#include "supervisor/tenant/wiring.h"

#include <stdlib.h>

/* Fills in a stack for each tenant, in order, and changes none. */
static bool rebase_prepare(struct supervisor *supervisor, struct sheet *base, struct stack *stacks,
                           struct error *error)
{
    LIST_EACH (link, &supervisor->tenants) {
        const struct tenant *tenant = tenant_of(link);
        if (!swap_prepare(tenant, stacks++, &tenant->stack, LEVEL_BASE, base, error))
            return error_prefix(error, "it does not suit the sandbox %s", tenant->name);
    }
    return true;
}

static void rebase_commit(struct tenant *tenant, struct stack *stack, const char *action,
                          struct caller caller)
{
    struct error error;
    if (tenant->phase == TENANT_ENDING)
        return;
    /* An old ruleset opens nothing: the proxy judges again whatever reaches it. */
    if (!wiring_set_policy(tenant, stack->policy, &error)) {
        error_prefix(&error, "%s cannot yet reach addresses that are newly allowed", tenant->name);
        job_fail(caller.job, &error);
    }
    stack_move(&tenant->stack, stack);
    swap_announce(tenant, action, NULL, caller);
}

static bool rebase(struct supervisor *supervisor, struct sheet *base, const char *action,
                   struct caller caller, struct error *error)
{
    size_t count = supervisor->by_handle.count;
    CLEANUP(pointer_free) struct stack *stacks = calloc(count + 1, sizeof *stacks);
    if (!stacks)
        return error_memory(error);
    bool ready = stack_derive(&stacks[count], &supervisor->base, LEVEL_BASE, base,
                              supervisor->archive, error) &&
                 rebase_prepare(supervisor, base, stacks, error);
    if (ready) {
        if (!sheet_same_rules(supervisor->base.layers[LEVEL_BASE], base))
            sheet_replace(&supervisor->previous_base, supervisor->base.layers[LEVEL_BASE]);
        stack_move(&supervisor->base, &stacks[count]);
        struct stack *next = stacks;
        LIST_EACH (link, &supervisor->tenants)
            rebase_commit(tenant_of(link), next++, action, caller);
    }
    for (size_t i = 0; i <= count; i++)
        stack_free(&stacks[i]);
    return ready;
}

static struct sheet *reread(json_t *sources, struct error *error)
{
    struct sheet *base =
        sources_check_lasting(sources, error) ? sheet_from_sources(sources, error) : NULL;
    if (base && !sheet_read_secrets(base, error))
        sheet_release(&base);
    return base;
}

bool change_base(struct supervisor *supervisor, bool previous, struct caller caller,
                 struct error *error)
{
    if (previous && !supervisor->previous_base)
        return error_set(error, "there is no previous policy to go back to");
    CLEANUP(sheet_release)
    struct sheet *base = previous ? sheet_retain(supervisor->previous_base)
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
