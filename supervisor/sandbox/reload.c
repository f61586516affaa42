#include "supervisor/sandbox/reload.h"

#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/policy_diff.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void change_log(struct sandbox *sandbox, const char *action, struct caller caller, json_t *more)
{
    const struct policy *policy = sandbox->stack.policy;
    json_t *fields = json_pack(
        "{ss ss ss sb}", "action", action, "policy_sha256", sandbox->stack.digest.hex, "mode",
        policy_mode_name(policy_mode(policy)), "inspect", policy_inspects_all(policy));
    if (caller.uid != UID_NONE)
        json_put(&fields, "uid", json_integer(caller.uid));
    if (more && json_object_update_new(fields, more) != 0)
        json_release(&fields);
    monitoring_record(sandbox, EVENT_POLICY, fields, false, caller.job);
}

json_t *change_rotated_secrets(const struct policy_layer *before, const struct policy_layer *after)
{
    CLEANUP(json_release) json_t *names = policy_diff_secrets(before, after);
    return json_array_size(names) ? json_pack("{sO}", "secrets", names) : NULL;
}

/* A run's workload got its CA and its variables when it started, and can be given no others. */
static bool check_fits(const struct sandbox *sandbox, const struct policy_stack *stack,
                       struct error *error)
{
    if (policy_needs_ca(stack->policy) && !sandbox->supervisor->authority)
        return error_set(error,
                         "that needs TLS to be inspected, and %s was started with no CA to "
                         "trust; allow the whole host, or start it again with --ca DIR (see "
                         "'postern ca init') or --inspect",
                         sandbox->name);
    for (size_t i = 0; sandbox->kind == SANDBOX_RUN && i < policy_secret_count(stack->policy);
         i++) {
        const char *name = policy_secret(stack->policy, i).name;
        if (!json_object_get(sandbox->placeholders, name))
            return error_set(error,
                             "the secret %s is new, and a running command's variables cannot "
                             "change; start it again",
                             name);
    }
    return true;
}

bool change_prepare(const struct sandbox *sandbox, struct policy_stack *stack,
                    const struct policy_stack *from, enum layer_index level,
                    struct policy_layer *layer, struct error *error)
{
    return policy_stack_derive(stack, from, level, layer, error) &&
           check_fits(sandbox, stack, error);
}

bool change_store(struct sandbox *sandbox, const struct policy_stack *from, enum layer_index level,
                  struct policy_layer *layer, struct error *error)
{
    CLEANUP(policy_stack_free) struct policy_stack stack = {0};
    if (!change_prepare(sandbox, &stack, from, level, layer, error) ||
        !policy_stack_store(&stack, sandbox->supervisor->archive, error))
        return false;
    if (sandbox->phase == SANDBOX_RUNNING)
        return true;
    error_set(error, "%s was detached meanwhile", sandbox->name);
    error->number = EEXIST;
    return false;
}

struct store_job {
    struct job job;
    struct sandbox *sandbox;
    struct policy_stack stack; /* a copy, since the sandbox's may be replaced meanwhile */
};

static void report_unstored(const struct policy_stack *stack, const struct error *error)
{
    warn_nonblock(
        "the policy %.12s is in force, but may not be stored for 'explain' and 'replay': %s",
        stack->digest.hex, error->message);
}

static bool run_store(struct job *job, struct error *error)
{
    struct store_job *store = CONTAINER_OF(job, struct store_job, job);
    struct policy_stack *present = &store->sandbox->stack;
    if (!policy_stack_store(&store->stack, store->sandbox->supervisor->archive, error))
        report_unstored(&store->stack, error);
    else if (strcmp(present->digest.hex, store->stack.digest.hex) == 0)
        policy_stack_swap_locks(present, &store->stack);
    policy_stack_free(&store->stack);
    sandbox_release(store->sandbox);
    free(store);
    return true;
}

void change_stack(struct sandbox *sandbox, struct policy_stack *stack)
{
    /* Keep the old locks until the job has taken new ones. */
    policy_stack_swap_locks(&sandbox->stack, stack);
    policy_stack_move(&sandbox->stack, stack);
    if (!sandbox->supervisor->archive)
        return;
    struct error error;
    error_memory(&error);
    struct store_job *store = calloc(1, sizeof *store);
    if (store && policy_stack_derive(&store->stack, &sandbox->stack, LAYER_BASE,
                                     sandbox->stack.layers[LAYER_BASE], &error)) {
        store->sandbox = sandbox_retain(sandbox);
        job_queue_add(&sandbox->supervisor->saves, &store->job, run_store);
        return;
    }
    free(store);
    report_unstored(&sandbox->stack, &error);
}

bool change_layer(struct sandbox *sandbox, const struct policy_stack *from, enum layer_index level,
                  struct policy_layer *layer, struct error *error)
{
    CLEANUP(policy_stack_free) struct policy_stack stack = {0};
    if (!change_prepare(sandbox, &stack, from, level, layer, error) ||
        !sandbox_net_set_policy(sandbox, stack.policy, error))
        return false;
    change_stack(sandbox, &stack);
    return true;
}

void change_announce(struct sandbox *sandbox, const char *action, json_t *more,
                     struct caller caller)
{
    change_log(sandbox, action, caller, more);
    monitoring_send_policy(sandbox, caller.job);
    sandbox_save(sandbox, caller.job);
}
