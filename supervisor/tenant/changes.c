#include "supervisor/tenant/changes.h"

#include "base/clock.h"
#include "rules/build.h"
#include "supervisor/remark.h"
#include "supervisor/tenant/custody.h"
#include "supervisor/tenant/wiring.h"
#include "supervisor/values.h"

#include <stdlib.h>

/* `more` is taken, and has the record's other fields. */
static void log_change(struct tenant *tenant, const char *action, uid_t uid, json_t *more)
{
    const struct policy *policy = tenant->stack.policy;
    json_t *fields = json_pack(
        "{ss ss ss sb}", "action", action, "policy_sha256", tenant->stack.digest.hex, "mode",
        policy_mode_name(policy_mode(policy)), "inspect", policy_inspects_all(policy));
    if (uid != UID_NONE)
        json_put(&fields, "uid", json_integer(uid));
    if (more && json_object_update_new(fields, more) != 0)
        json_release(&fields);
    custody_record(tenant, "policy", fields);
}

static void keep(struct tenant *tenant, struct job *job)
{
    struct error error;
    if (tenant_changed(tenant, &error))
        return;
    error_prefix(&error, "the change to %s is in force, but would not outlast a restart",
                 tenant->name);
    remark("%s", error.message);
    job_fail(job, &error);
}

static void set_cut(struct tenant *tenant, bool cut, struct caller caller)
{
    const char *action = cut ? "cut" : "resume";
    tenant->cut = cut;
    log_change(tenant, action, caller.uid, NULL);
    if (tenant->custody == CUSTODY_RETURNING)
        keeper_sync(tenant->member->keeper, caller.job);
    custody_tell(tenant, action,
                 (struct order){json_object(), .answer = ANSWER_OBEY, .job = caller.job});
    keep(tenant, caller.job);
}

void change_cut(struct tenant *tenant, struct caller caller)
{
    set_cut(tenant, true, caller);
}

void change_resume(struct tenant *tenant, struct caller caller)
{
    set_cut(tenant, false, caller);
}

/* A run's workload got its CA and its variables when it started, and can be given no others. */
static bool check_fits(const struct tenant *tenant, const struct stack *stack, struct error *error)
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

static bool derive(const struct tenant *tenant, struct stack *stack, const struct stack *from,
                   enum level level, struct sheet *layer, struct error *error)
{
    return stack_derive(stack, from, level, layer, tenant->supervisor->archive, error) &&
           check_fits(tenant, stack, error);
}

static void stack_move(struct stack *to, struct stack *from)
{
    stack_free(to);
    *to = *from;
    *from = (struct stack){0};
}

/* Puts `layer` in the tenant's stack and the ruleset. The worker has yet to be told. */
static bool swap_layer(struct tenant *tenant, const struct stack *from, enum level level,
                       struct sheet *layer, struct error *error)
{
    CLEANUP(stack_free) struct stack stack = {0};
    if (!derive(tenant, &stack, from, level, layer, error) ||
        !wiring_set_policy(tenant, stack.policy, error))
        return false;
    stack_move(&tenant->stack, &stack);
    return true;
}

static void announce(struct tenant *tenant, const char *action, json_t *more, struct caller caller)
{
    log_change(tenant, action, caller.uid, more);
    custody_send_policy(tenant, caller.job);
    keep(tenant, caller.job);
}

bool change_reload(struct tenant *tenant, struct sheet *own, const char *action,
                   struct caller caller, struct error *error)
{
    CLEANUP(sheet_release) struct sheet *old = sheet_retain(tenant->stack.layers[LEVEL_OWN]);
    if (!swap_layer(tenant, &tenant->stack, LEVEL_OWN, own, error))
        return false;
    if (!sheet_same_rules(old, own)) {
        sheet_replace(&tenant->previous, old);
        tenant->has_previous = true;
    }
    announce(tenant, action, NULL, caller);
    return true;
}

bool change_assign(struct tenant *tenant, struct sheet *own, json_t *labels, struct caller caller,
                   struct error *error)
{
    struct tenant_identity identity = {0};
    if (!identity_make(&identity, tenant->name, labels, error) ||
        !swap_layer(tenant, &tenant->supervisor->base, LEVEL_OWN, own, error)) {
        json_decref(identity.labels);
        return false;
    }
    json_object_clear(tenant->grants);
    ev_periodic_stop(tenant->supervisor->loop, &tenant->expiry);
    sheet_release(&tenant->previous);
    tenant->has_previous = false;
    log_change(tenant, "assign", caller.uid, json_pack("{ss}", "next_id", identity.id));
    tenant_renew(tenant, identity, caller.job);
    return true;
}

static bool grants_layer(json_t *grants, struct sheet **layer, struct error *error)
{
    const char *rules[GRANTS_MAX];
    size_t count = 0;
    if (json_object_size(grants) > GRANTS_MAX)
        return error_set(error, "a sandbox can have %d grants; put rules in its policy and reload",
                         GRANTS_MAX);
    for (void *at = json_object_iter(grants); at; at = json_object_iter_next(grants, at))
        rules[count++] = json_object_iter_key(at);
    if (count == 0)
        return true;
    CLEANUP(policy_cleanup) struct policy *policy = policy_from_rules(rules, count, error);
    *layer = policy ? sheet_new(policy, NULL, error) : NULL;
    return *layer != NULL;
}

static void on_expiry(struct ev_loop *loop, ev_periodic *timer, int events);

/* By the wall clock, so that a grant also runs out while the machine sleeps. */
static void schedule_expiry(struct tenant *tenant, uint64_t earliest_ms)
{
    uint64_t next = UINT64_MAX;
    const char *rule;
    json_t *expires;
    json_object_foreach (tenant->grants, rule, expires)
        if (json_integer_value(expires) > 0 && (uint64_t)json_integer_value(expires) < next)
            next = (uint64_t)json_integer_value(expires);
    ev_periodic_stop(tenant->supervisor->loop, &tenant->expiry);
    if (next == UINT64_MAX)
        return;
    next = next < earliest_ms ? earliest_ms : next;
    ev_periodic_init(&tenant->expiry, on_expiry, (double)(next + 1) / 1000, 0, NULL);
    ev_periodic_start(tenant->supervisor->loop, &tenant->expiry);
}

static bool swap_grants(struct tenant *tenant, json_t *grants, struct error *error)
{
    CLEANUP(sheet_release) struct sheet *layer = NULL;
    if (!grants)
        return error_memory(error);
    if (!grants_layer(grants, &layer, error) ||
        !swap_layer(tenant, &tenant->stack, LEVEL_GRANTS, layer, error))
        return false;
    json_replace(&tenant->grants, json_incref(grants));
    schedule_expiry(tenant, 0);
    return true;
}

static json_t *grants_unexpired(json_t *grants)
{
    json_t *left = json_object();
    json_int_t now = (json_int_t)clock_wall_ms();
    const char *rule;
    json_t *expires;
    json_object_foreach (grants, rule, expires)
        if (json_integer_value(expires) == 0 || json_integer_value(expires) > now)
            json_put(&left, rule, json_incref(expires));
    return left;
}

static void on_expiry(struct ev_loop *loop UNUSED, ev_periodic *timer, int events UNUSED)
{
    struct tenant *tenant = CONTAINER_OF(timer, struct tenant, expiry);
    CLEANUP(json_release) json_t *before = json_incref(tenant->grants);
    CLEANUP(json_release) json_t *left = grants_unexpired(before);
    struct caller nobody = {UID_NONE, NULL};
    struct error error;
    if (!swap_grants(tenant, left, &error)) {
        if (!tenant->cut) {
            remark("cutting %s, since a grant cannot be ended: %s", tenant->name, error.message);
            change_cut(tenant, nobody);
        }
        schedule_expiry(tenant, clock_wall_ms() + 1000);
        return;
    }
    for (void *at = json_object_iter(before); at; at = json_object_iter_next(before, at))
        if (!json_object_get(left, json_object_iter_key(at)))
            log_change(tenant, "expire", UID_NONE,
                       json_pack("{ss}", "rule", json_object_iter_key(at)));
    custody_send_policy(tenant, NULL);
    keep(tenant, NULL);
}

bool change_grant(struct tenant *tenant, const char *rule, double seconds, struct caller caller,
                  struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *parsed = policy_from_rules(&rule, 1, error);
    struct rule_summary canonical;
    if (!parsed)
        return false;
    if (!policy_next_rule(parsed, &(size_t){0}, &canonical))
        return error_set(error, "the rule is empty; name a host");
    json_int_t expires = seconds > 0 ? (json_int_t)((double)clock_wall_ms() + seconds * 1000) : 0;
    CLEANUP(json_release) json_t *grants = json_copy(tenant->grants);
    json_put(&grants, canonical.text, json_integer(expires));
    if (!swap_grants(tenant, grants, error))
        return false;
    announce(tenant, "grant",
             json_pack("{ss so*}", "rule", canonical.text, "for_ms",
                       expires ? json_integer((json_int_t)(seconds * 1000)) : NULL),
             caller);
    return true;
}

bool change_restore_grants(struct tenant *tenant, json_t *grants, struct error *error)
{
    CLEANUP(json_release) json_t *left = grants_unexpired(grants);
    return json_object_size(grants) == 0 || swap_grants(tenant, left, error);
}

/* Fills in a stack for each tenant, in order, and changes none. */
static bool rebase_prepare(struct supervisor *supervisor, struct sheet *base, struct stack *stacks,
                           struct error *error)
{
    LIST_EACH (link, &supervisor->tenants) {
        const struct tenant *tenant = tenant_of(link);
        if (!derive(tenant, stacks++, &tenant->stack, LEVEL_BASE, base, error))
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
    announce(tenant, action, NULL, caller);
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
