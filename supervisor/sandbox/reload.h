/* The steps that the changes of tenant/changes.h share. */
#pragma once

#include "supervisor/sandbox/changes.h"

/*
 * As policy_stack_derive, and checks that the tenant can be given the result. Free `stack` either
 * way.
 */
MUST_USE bool swap_prepare(const struct tenant *tenant, struct policy_stack *stack,
                           const struct policy_stack *from, enum layer_index level,
                           struct policy_layer *layer, struct error *error);
/*
 * Stores the stack that swap_layer would make, so that its hash leads to a policy as soon as it is
 * logged. Has a BLOCKING_SCOPE, and fails unless the tenant is still RUNNING after it.
 */
MUST_USE bool swap_store(struct tenant *tenant, const struct policy_stack *from,
                         enum layer_index level, struct policy_layer *layer, struct error *error);
/* Prepares a stack, and puts it in the tenant and its ruleset. No process has been told yet. */
MUST_USE bool swap_layer(struct tenant *tenant, const struct policy_stack *from,
                         enum layer_index level, struct policy_layer *layer, struct error *error);
/* Takes `stack` as the tenant's, and starts a job that stores it and keeps it from being pruned. */
void swap_stack(struct tenant *tenant, struct policy_stack *stack);
/* Writes a `policy` record. `more` has its other fields, is taken, and may be NULL. */
void swap_log(struct tenant *tenant, const char *action, uid_t uid, json_t *more);
/* The `secrets` field of a `policy` record, for `more`. NULL if no secret has a new value. */
MUST_USE json_t *swap_rotated(const struct policy_layer *before, const struct policy_layer *after);
/* Holds `job` until the tenant's state is saved. If that fails, says so and fails `job`. */
void swap_save(struct tenant *tenant, struct waitgroup *job);
/* The same, with `if_stalled` as for job_await. */
void swap_save_bounded(struct tenant *tenant, struct waitgroup *job, const char *if_stalled);
/* Logs a new stack, sends it to the monitor and the proxy, and saves it. */
void swap_announce(struct tenant *tenant, const char *action, json_t *more, struct caller caller);
