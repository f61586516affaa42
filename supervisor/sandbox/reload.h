/* The steps that the changes of sandbox/changes.h share. */
#pragma once

#include "supervisor/sandbox/changes.h"

/*
 * As policy_stack_derive, and checks that the sandbox can be given the result. Free `stack` either
 * way.
 */
MUST_USE bool change_prepare(const struct sandbox *sandbox, struct policy_stack *stack,
                             const struct policy_stack *from, enum layer_index level,
                             struct policy_layer *layer, struct error *error);
/*
 * Stores the stack that change_layer would make, so that its hash leads to a policy as soon as it
 * is logged. Has a BLOCKING_SCOPE, and fails unless the sandbox is still RUNNING after it.
 */
MUST_USE bool change_store(struct sandbox *sandbox, const struct policy_stack *from,
                           enum layer_index level, struct policy_layer *layer, struct error *error);
/* Prepares a stack, and puts it in the sandbox and its ruleset. No process has been told yet. */
MUST_USE bool change_layer(struct sandbox *sandbox, const struct policy_stack *from,
                           enum layer_index level, struct policy_layer *layer, struct error *error);
/*
 * Moves `stack` into the sandbox, and starts a job that stores the stack and locks it against
 * pruning.
 */
void change_stack(struct sandbox *sandbox, struct policy_stack *stack);
/* Writes a `policy` record. `more` has its other fields, is taken, and may be NULL. */
void change_log(struct sandbox *sandbox, const char *action, struct caller caller, json_t *more);
/* The `secrets` field of a `policy` record, for `more`. NULL if no secret has a new value. */
MUST_USE json_t *change_rotated_secrets(const struct policy_layer *before,
                                        const struct policy_layer *after);
/* Logs a new stack, sends it to the monitor and the proxy, and saves it. */
void change_announce(struct sandbox *sandbox, const char *action, json_t *more,
                     struct caller caller);
