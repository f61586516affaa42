/* Grants: a layer of allow rules, each with its own end. Declared in changes.h. */
#include "base/clock.h"
#include "rules/load.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/warn_nonblock.h"

/* libev's timers do not count a suspend, so the clocks are read again at least this often. */
#define EXPIRY_CHECK_MS 1000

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

/*
 * Milliseconds until a grant ends, by whichever clock comes first. The boot clock cannot be set
 * back, and only the wall clock counts the time for which a virtual machine was paused.
 */
static json_int_t time_left(const json_t *grants, const json_t *deadlines, const char *rule)
{
    json_int_t expires = (json_int_t)json_member_number(grants, rule);
    if (expires == 0)
        return INT64_MAX;
    json_int_t by_wall = expires - (json_int_t)clock_wall_ms();
    json_int_t by_boot =
        (json_int_t)json_member_number(deadlines, rule) - (json_int_t)clock_boot_ms();
    return by_wall < by_boot ? by_wall : by_boot;
}

static void on_expiry(struct ev_loop *loop, ev_timer *timer, int events);

static void schedule_expiry(struct sandbox *sandbox, json_int_t least_ms)
{
    json_int_t next = INT64_MAX;
    const char *rule;
    json_t *expires;
    json_object_foreach (sandbox->grants, rule, expires) {
        json_int_t left = time_left(sandbox->grants, sandbox->grant_deadlines, rule);
        next = left < next ? left : next;
    }
    ev_timer_stop(sandbox->supervisor->loop, &sandbox->expiry);
    if (next == INT64_MAX)
        return;
    next = next < least_ms ? least_ms : next > EXPIRY_CHECK_MS ? EXPIRY_CHECK_MS : next;
    ev_now_update(sandbox->supervisor->loop);
    ev_timer_init(&sandbox->expiry, on_expiry, (double)next / 1000, 0);
    ev_timer_start(sandbox->supervisor->loop, &sandbox->expiry);
}

/* Keeps those of `deadlines` that belong to `grants`. Either is NULL if memory ran out. */
static bool replace_grants(struct sandbox *sandbox, json_t *grants, json_t *deadlines,
                           struct error *error)
{
    CLEANUP(policy_layer_release) struct policy_layer *layer = NULL;
    CLEANUP(json_release) json_t *kept = json_copy(grants);
    if (json_object_update_existing(kept, deadlines) != 0)
        return error_memory(error);
    if (!grants_layer(grants, &layer, error) ||
        !change_layer(sandbox, &sandbox->stack, LAYER_GRANTS, layer, error))
        return false;
    json_replace(&sandbox->grants, json_incref(grants));
    json_replace(&sandbox->grant_deadlines, json_incref(kept));
    schedule_expiry(sandbox, 0);
    return true;
}

static json_t *grants_unexpired(json_t *grants, const json_t *deadlines)
{
    json_t *left = json_object();
    const char *rule;
    json_t *expires;
    json_object_foreach (grants, rule, expires)
        if (time_left(grants, deadlines, rule) > 0)
            json_put(&left, rule, json_incref(expires));
    return left;
}

static void on_expiry(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, expiry);
    CLEANUP(json_release) json_t *before = json_incref(sandbox->grants);
    CLEANUP(json_release) json_t *left = grants_unexpired(before, sandbox->grant_deadlines);
    if (json_object_size(left) == json_object_size(before)) {
        schedule_expiry(sandbox, 1);
        return;
    }
    struct caller nobody = {UID_NONE, NULL};
    struct error error;
    if (!replace_grants(sandbox, left, sandbox->grant_deadlines, &error)) {
        if (!sandbox->cut) {
            warn_nonblock("cutting %s, since a grant cannot be ended: %s", sandbox->name,
                          error.message);
            change_cut(sandbox, nobody);
        }
        schedule_expiry(sandbox, EXPIRY_CHECK_MS);
        return;
    }
    for (void *at = json_object_iter(before); at; at = json_object_iter_next(before, at))
        if (!json_object_get(left, json_object_iter_key(at)))
            change_log(sandbox, "expire", UID_NONE,
                       json_pack("{ss}", "rule", json_object_iter_key(at)));
    monitoring_send_policy(sandbox, NULL);
    sandbox_save(sandbox, NULL);
}

static bool store_with_grant(struct sandbox *sandbox, const char *rule, struct error *error)
{
    CLEANUP(policy_layer_release) struct policy_layer *layer = NULL;
    CLEANUP(json_release) json_t *grants = json_copy(sandbox->grants);
    json_put(&grants, rule, json_null());
    return (grants || error_memory(error)) && grants_layer(grants, &layer, error) &&
           change_store(sandbox, &sandbox->stack, LAYER_GRANTS, layer, error);
}

bool change_grant(struct sandbox *sandbox, const char *rule, double seconds, struct caller caller,
                  struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *parsed = policy_from_rules(&rule, 1, error);
    struct rule_summary canonical;
    if (!parsed)
        return false;
    if (!policy_next_rule(parsed, &(size_t){0}, &canonical))
        return error_set(error, "the rule is empty; name a host");
    /* Other grants may expire meanwhile, so the new set is made again afterwards. */
    if (!store_with_grant(sandbox, canonical.text, error))
        return false;
    json_int_t expires = seconds > 0 ? (json_int_t)((double)clock_wall_ms() + seconds * 1000) : 0;
    CLEANUP(json_release) json_t *grants = json_copy(sandbox->grants);
    json_put(&grants, canonical.text, json_integer(expires));
    CLEANUP(json_release)
    json_t *deadlines =
        sandbox->grant_deadlines ? json_copy(sandbox->grant_deadlines) : json_object();
    json_put(&deadlines, canonical.text,
             json_integer(expires ? (json_int_t)((double)clock_boot_ms() + seconds * 1000) : 0));
    if (!replace_grants(sandbox, grants, deadlines, error))
        return false;
    change_announce(sandbox, "grant",
                    json_pack("{ss so*}", "rule", canonical.text, "for_ms",
                              expires ? json_integer((json_int_t)(seconds * 1000)) : NULL),
                    caller);
    return true;
}

bool change_restore_grants(struct sandbox *sandbox, json_t *grants, json_t *saved_deadlines,
                           bool same_boot, struct error *error)
{
    CLEANUP(json_release) json_t *deadlines = json_object();
    json_int_t wall_at_boot = (json_int_t)clock_wall_ms() - (json_int_t)clock_boot_ms();
    const char *rule;
    json_t *expires;
    json_object_foreach (grants, rule, expires) {
        /* Version 0.1.0 saved the wall clock's time alone. */
        json_int_t deadline = saved_deadlines
                                  ? (json_int_t)json_member_number(saved_deadlines, rule)
                                  : (json_int_t)json_member_number(grants, rule) - wall_at_boot;
        json_put(&deadlines, rule, json_integer(same_boot && deadline > 0 ? deadline : 0));
    }
    CLEANUP(json_release) json_t *left = grants_unexpired(grants, deadlines);
    return json_object_size(grants) == 0 || replace_grants(sandbox, left, deadlines, error);
}
