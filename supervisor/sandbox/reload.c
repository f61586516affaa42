#include "supervisor/sandbox/reload.h"

#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/policy_diff.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void swap_log(struct tenant *tenant, const char *action, uid_t uid, json_t *more)
{
    const struct policy *policy = tenant->stack.policy;
    json_t *fields = json_pack(
        "{ss ss ss sb}", "action", action, "policy_sha256", tenant->stack.digest.hex, "mode",
        policy_mode_name(policy_mode(policy)), "inspect", policy_inspects_all(policy));
    if (uid != UID_NONE)
        json_put(&fields, "uid", json_integer(uid));
    if (more && json_object_update_new(fields, more) != 0)
        json_release(&fields);
    monitoring_record(tenant, EVENT_POLICY, fields, false, NULL);
}

json_t *swap_rotated(const struct policy_layer *before, const struct policy_layer *after)
{
    CLEANUP(json_release) json_t *names = policy_diff_secrets(before, after);
    return json_array_size(names) ? json_pack("{sO}", "secrets", names) : NULL;
}

static bool run_save(struct job *job, struct error *error)
{
    struct tenant *tenant = CONTAINER_OF(job, struct tenant, save);
    bool saved = tenant->ending || tenant->hooks->save(tenant, error);
    if (!saved) {
        error_prefix(error, "the change to %s is in force, but would not outlast a restart",
                     tenant->name);
        remark("%s", error->message);
    }
    tenant_release(tenant);
    return saved;
}

void swap_save_bounded(struct tenant *tenant, struct waitgroup *job, const char *if_stalled)
{
    if (!tenant->hooks->save || tenant->ending || tenant->stopped)
        return;
    if (!list_linked(&tenant->save.link))
        job_queue_add(&tenant_retain(tenant)->supervisor->saves, &tenant->save, run_save);
    job_await(&tenant->save, job, if_stalled);
}

void swap_save(struct tenant *tenant, struct waitgroup *job)
{
    swap_save_bounded(tenant, job, NULL);
}

/* A run's workload got its CA and its variables when it started, and can be given no others. */
static bool check_fits(const struct tenant *tenant, const struct policy_stack *stack,
                       struct error *error)
{
    if (policy_needs_ca(stack->policy) && !tenant->supervisor->authority)
        return error_set(error,
                         "that needs TLS to be inspected, and %s was started with no CA to "
                         "trust; allow the whole host, or start it again with --ca DIR (see "
                         "'postern ca init') or --inspect",
                         tenant->name);
    for (size_t i = 0; tenant->kind == TENANT_RUN && i < policy_secret_count(stack->policy); i++) {
        const char *name = policy_secret(stack->policy, i).name;
        if (!json_object_get(tenant->placeholders, name))
            return error_set(error,
                             "the secret %s is new, and a running command's variables cannot "
                             "change; start it again",
                             name);
    }
    return true;
}

bool swap_prepare(const struct tenant *tenant, struct policy_stack *stack,
                  const struct policy_stack *from, enum layer_index level,
                  struct policy_layer *layer, struct error *error)
{
    return policy_stack_derive(stack, from, level, layer, error) &&
           check_fits(tenant, stack, error);
}

bool swap_store(struct tenant *tenant, const struct policy_stack *from, enum layer_index level,
                struct policy_layer *layer, struct error *error)
{
    CLEANUP(policy_stack_free) struct policy_stack stack = {0};
    if (!swap_prepare(tenant, &stack, from, level, layer, error) ||
        !policy_stack_store(&stack, tenant->supervisor->archive, error))
        return false;
    if (tenant->phase == TENANT_RUNNING)
        return true;
    error_set(error, "%s was detached meanwhile", tenant->name);
    error->number = EEXIST;
    return false;
}

struct store_job {
    struct job job;
    struct tenant *tenant;
    struct policy_stack stack; /* a copy, since the tenant's may be replaced meanwhile */
};

static void report_unstored(const struct policy_stack *stack, const struct error *error)
{
    remark("the policy %.12s is in force, but may not be stored for 'explain' and 'replay': %s",
           stack->digest.hex, error->message);
}

static bool run_store(struct job *job, struct error *error)
{
    struct store_job *store = CONTAINER_OF(job, struct store_job, job);
    struct policy_stack *present = &store->tenant->stack;
    if (!policy_stack_store(&store->stack, store->tenant->supervisor->archive, error))
        report_unstored(&store->stack, error);
    else if (strcmp(present->digest.hex, store->stack.digest.hex) == 0)
        policy_stack_swap_locks(present, &store->stack);
    policy_stack_free(&store->stack);
    tenant_release(store->tenant);
    free(store);
    return true;
}

void swap_stack(struct tenant *tenant, struct policy_stack *stack)
{
    policy_stack_swap_locks(&tenant->stack, stack); /* the old ones last until there are new ones */
    policy_stack_move(&tenant->stack, stack);
    if (!tenant->supervisor->archive)
        return;
    struct error error;
    error_memory(&error);
    struct store_job *store = calloc(1, sizeof *store);
    if (store && policy_stack_derive(&store->stack, &tenant->stack, LEVEL_BASE,
                                     tenant->stack.layers[LEVEL_BASE], &error)) {
        store->tenant = tenant_retain(tenant);
        job_queue_add(&tenant->supervisor->saves, &store->job, run_store);
        return;
    }
    free(store);
    report_unstored(&tenant->stack, &error);
}

bool swap_layer(struct tenant *tenant, const struct policy_stack *from, enum layer_index level,
                struct policy_layer *layer, struct error *error)
{
    CLEANUP(policy_stack_free) struct policy_stack stack = {0};
    if (!swap_prepare(tenant, &stack, from, level, layer, error) ||
        !sandbox_net_set_policy(tenant, stack.policy, error))
        return false;
    swap_stack(tenant, &stack);
    return true;
}

void swap_announce(struct tenant *tenant, const char *action, json_t *more, struct caller caller)
{
    swap_log(tenant, action, caller.uid, more);
    monitoring_send_policy(tenant, caller.job);
    swap_save(tenant, caller.job);
}
