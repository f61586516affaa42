/* Grants: rules, presets and published ports, each with its own end. Declared in changes.h. */
#include "base/clock.h"
#include "rules/lint.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/warn_nonblock.h"

/* libev's timers do not count a suspend, so the clocks are read again at least this often. */
#define EXPIRY_CHECK_MS 1000

static bool grants_layer(json_t *grants, struct policy_layer **layer, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = NULL;
    return grant_keys_compile(grants, &policy, error) &&
           (!policy || (*layer = policy_layer_new(policy, NULL, error)));
}

/* `grants` has passed grants_layer, and so is within GRANTS_MAX. */
static bool publish_granted(struct sandbox *sandbox, json_t *grants, struct error *error)
{
    struct published ports[GRANTS_MAX];
    size_t count = 0;
    for (void *at = json_object_iter(grants); at; at = json_object_iter_next(grants, at))
        count += grant_key_published(json_object_iter_key(at), &ports[count]);
    if (sandbox->hooks->publish)
        return sandbox->hooks->publish(sandbox, ports, count, error);
    return count == 0 || error_set(error, "only a run can publish a port; for %s, use its runtime",
                                   sandbox->name);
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
    if (!grants_layer(grants, &layer, error) || !publish_granted(sandbox, grants, error))
        return false;
    if (!change_layer(sandbox, &sandbox->stack, LAYER_GRANTS, layer, error)) {
        struct error again;
        if (!publish_granted(sandbox, sandbox->grants, &again))
            warn_nonblock("a granted port is no longer published: %s", again.message);
        return false;
    }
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
            change_log(sandbox, "expire", CALLER_NONE,
                       grant_key_describe(json_object_iter_key(at)));
    monitoring_send_policy(sandbox, NULL);
    sandbox_save(sandbox, NULL);
}

/* A copy of `times`, which may be NULL, with `time` for each of `keys`. */
static json_t *with_keys(json_t *times, json_t *keys, json_int_t time)
{
    json_t *copy = times ? json_copy(times) : json_object();
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at))
        json_put(&copy, json_object_iter_key(at), json_integer(time));
    return copy;
}

static json_t *without_keys(json_t *grants, json_t *keys)
{
    json_t *copy = json_copy(grants);
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at))
        (void)json_object_del(copy, json_object_iter_key(at));
    return copy;
}

/* Other grants may expire meanwhile, so change_grant makes the new set again. */
bool change_store_grant(struct sandbox *sandbox, json_t *keys, struct error *error)
{
    CLEANUP(json_release) json_t *grants = with_keys(sandbox->grants, keys, 0);
    CLEANUP(policy_layer_release) struct policy_layer *layer = NULL;
    return (grants || error_memory(error)) && grants_layer(grants, &layer, error) &&
           change_store(sandbox, &sandbox->stack, LAYER_GRANTS, layer, error);
}

static void announce(struct sandbox *sandbox, const char *action, json_t *keys, double seconds,
                     struct caller caller)
{
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        json_t *fields = grant_key_describe(json_object_iter_key(at));
        if (seconds > 0)
            json_put(&fields, "for_ms", json_integer((json_int_t)(seconds * 1000)));
        change_log(sandbox, action, caller, fields);
    }
    monitoring_send_policy(sandbox, caller.job);
    sandbox_save(sandbox, caller.job);
}

static json_int_t end_by(uint64_t now_ms, double seconds)
{
    return seconds > 0 ? (json_int_t)((double)now_ms + seconds * 1000) : 0;
}

bool change_grant(struct sandbox *sandbox, json_t *keys, double seconds, struct caller caller,
                  struct error *error)
{
    CLEANUP(json_release)
    json_t *grants = with_keys(sandbox->grants, keys, end_by(clock_wall_ms(), seconds));
    CLEANUP(json_release)
    json_t *deadlines = with_keys(sandbox->grant_deadlines, keys, end_by(clock_boot_ms(), seconds));
    if (!replace_grants(sandbox, grants, deadlines, error))
        return false;
    announce(sandbox, "grant", keys, seconds, caller);
    return true;
}

/* As with an expiry, the change takes effect first and is stored afterwards. */
bool change_revoke(struct sandbox *sandbox, json_t *keys, struct caller caller, struct error *error)
{
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at))
        if (!json_object_get(sandbox->grants, json_object_iter_key(at)))
            return error_set(
                error,
                "%s has no grant '%s', so nothing was revoked; 'postern ls' shows its "
                "grants, and a rule of its policy goes by editing that and 'postern reload'",
                sandbox->name, json_object_iter_key(at));
    CLEANUP(json_release) json_t *left = without_keys(sandbox->grants, keys);
    if (!replace_grants(sandbox, left, sandbox->grant_deadlines, error))
        return false;
    announce(sandbox, "revoke", keys, 0, caller);
    return true;
}

static void collect_warning(void *warnings, const char *warning)
{
    json_collect(warnings, json_lenient_string(text_of(warning)));
}

json_t *grant_warnings(const struct sandbox *sandbox, json_t *keys, bool revoked)
{
    CLEANUP(policy_cleanup) struct policy *named = NULL;
    struct error error;
    json_t *warnings = grant_keys_compile(keys, &named, &error) ? json_array() : NULL;
    if (named && revoked)
        policy_lint_revoked(sandbox->stack.policy, named, collect_warning, &warnings);
    else if (named)
        policy_lint_granted(sandbox->stack.policy, named, sandbox->gateway != NULL, collect_warning,
                            &warnings);
    if (named && revoked && policy_mode(sandbox->stack.policy) == MODE_AUDIT)
        collect_warning(&warnings, "audit mode still lets through what no rule allows");
    if (!revoked && sandbox->cut)
        json_collect(&warnings,
                     json_sprintf("%s is cut, so the grant has no effect until 'postern resume %s'",
                                  sandbox->name, sandbox->name));
    return warnings;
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
