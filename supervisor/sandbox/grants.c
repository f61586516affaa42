/* Grants: a layer of allow rules, each with its own end. Declared in changes.h. */
#include "base/clock.h"
#include "rules/build.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/handoff.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/warn_nonblock.h"

static bool grants_layer(json_t *grants, struct policy_layer **layer, struct error *error)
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
    *layer = policy ? policy_layer_new(policy, NULL, error) : NULL;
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
    CLEANUP(policy_layer_release) struct policy_layer *layer = NULL;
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
            swap_log(tenant, "expire", UID_NONE,
                     json_pack("{ss}", "rule", json_object_iter_key(at)));
    custody_send_policy(tenant, NULL);
    swap_save(tenant, NULL);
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
    swap_announce(tenant, "grant",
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
