#include "supervisor/control/describe.h"

#include "netns-setup/gateway/gateway.h"
#include "rules/secret.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/monitoring.h"

#include <unistd.h>

#define FINDINGS_MAX (64 * 1024)

static const char *state_of(const struct sandbox *sandbox)
{
    if (sandbox->cut)
        return "cut";
    if (sandbox->phase != SANDBOX_RUNNING)
        return sandbox->phase == SANDBOX_ENDING ? "ending" : "starting";
    return monitoring_is_online(sandbox) ? "running" : "offline";
}

static json_t *describe_grants(const struct sandbox *sandbox)
{
    json_t *list = json_array();
    const char *key;
    json_t *expires;
    json_object_foreach (sandbox->grants, key, expires) {
        json_t *grant = grant_key_describe(key);
        if (json_integer_value(expires))
            json_put(&grant, "expires_ms", json_incref(expires));
        json_collect(&list, grant);
    }
    return list;
}

/*
 * The environment variables that the base policy's secrets come from. A reload may supply new
 * values for them.
 */
static json_t *describe_variables(const struct supervisor *supervisor)
{
    json_t *names = json_array();
    for (size_t i = 0; i < policy_secret_count(supervisor->base.policy); i++) {
        struct secret secret = policy_secret(supervisor->base.policy, i);
        if (secret.source == SECRET_FROM_ENVIRONMENT)
            json_collect(&names, json_string(secret.location));
    }
    return names;
}

json_t *describe_sandbox(struct sandbox *sandbox, bool in_full)
{
    static const char *const kinds[] = {
        [SANDBOX_RUN] = "run", [SANDBOX_ATTACHED] = "attached", [SANDBOX_PROXY] = "proxy"};
    struct ledger ledger = monitoring_totals(sandbox);
    const struct policy_layer *own = sandbox->stack.layers[LAYER_OWN];
    json_t *description = json_pack(
        "{ss ss ss ss sb sO ss ss sI sI so so sO*}", "name", sandbox->name, "id",
        sandbox->identity.id, "kind", kinds[sandbox->kind], "state", state_of(sandbox), "cut",
        sandbox->cut, "labels", sandbox->identity.labels, "mode",
        policy_mode_name(policy_mode(sandbox->stack.policy)), "policy_sha256",
        sandbox->stack.digest.hex, "started_ms", (json_int_t)sandbox->started_ms, "flows_open",
        (json_int_t)(ledger.flows_open & INT64_MAX), "totals", ledger_totals(&ledger), "grants",
        describe_grants(sandbox), "sources", in_full && own ? own->sources : NULL);
    json_put(&description, "own_sources", json_boolean(own && own->sources && !sandbox->pod));
    if (in_full && sandbox_policy_file(sandbox))
        json_put(&description, "policy_file", json_string(sandbox_policy_file(sandbox)));
    if (in_full && sandbox->kind != SANDBOX_ATTACHED)
        json_put(&description, "variables", describe_variables(sandbox->supervisor));
    if (sandbox->hooks->describe && sandbox->phase != SANDBOX_ENDING)
        sandbox->hooks->describe(sandbox, in_full, &description);
    return description;
}

json_t *describe_supervisor(const struct supervisor *supervisor)
{
    json_t *workers = json_array();
    for (size_t i = 0; i < supervisor->monitors.count; i++) {
        const struct monitor_handle *monitor = &supervisor->monitors.members[i];
        json_collect(&workers, json_pack("{si sI sI}", "pid", child_pid(monitor->child),
                                         "sandboxes", (json_int_t)monitor->sandboxes, "restarts",
                                         (json_int_t)monitor->restarts));
    }
    return json_pack("{ss si ss ss sI so so}", "version", POSTERN_VERSION, "pid", getpid(), "mode",
                     policy_mode_name(policy_mode(supervisor->base.policy)), "policy_sha256",
                     supervisor->base.digest.hex, "sandboxes",
                     (json_int_t)supervisor->by_name.count, "workers", workers, "variables",
                     describe_variables(supervisor));
}

json_t *describe_soundness(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox->gateway) {
        error_set(error, "%s is an explicit proxy, which has no links or ruleset", sandbox->name);
        return NULL;
    }
    CLEANUP(buffer_free) struct buffer findings = BUFFER(FINDINGS_MAX);
    CLEANUP(fd_close) int namespace = sandbox->hooks->open_namespace(sandbox, error);
    if (!sandbox->gateway) {
        error_set(error, "%s ended meanwhile", sandbox->name);
        return NULL;
    }
    if (namespace < 0 || !gateway_verify(sandbox->gateway, namespace, &findings, error))
        return NULL;
    json_t *lines = json_array();
    for (struct text rest = buffer_text(&findings); rest.length;)
        json_collect(&lines, json_lenient_string(text_split(&rest, '\n')));
    if (findings.failed)
        json_collect(&lines, json_string("there are more differences than can be listed"));
    json_t *verdict = json_pack("{sb so}", "sound", json_array_size(lines) == 0, "findings", lines);
    if (!verdict)
        error_memory(error);
    return verdict;
}
