#include "cli/cni/verbs.h"

#include "cli/cni/invocation.h"
#include "netns-setup/gateway/veth.h"
#include "supervisor/control/client.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <string.h>

static json_t *network_member(const json_t *sandbox, const char *key)
{
    return json_object_get(json_object_get(sandbox, "network"), key);
}

/* Takes `item`. If it cannot be added, releases *result and sets it to NULL. */
static void append(json_t **result, const char *key, json_t *item)
{
    if (!json_object_get(*result, key))
        json_put(result, key, json_array());
    if (json_array_append_new(json_object_get(*result, key), item) != 0)
        json_release(result);
}

/*
 * The specification's "Result", added to `prevResult` if there is one. NULL if that is malformed.
 */
static json_t *result_make(const struct cni_invocation *invocation, const json_t *sandbox)
{
    const json_t *earlier = json_object_get(invocation->configuration, "prevResult");
    json_t *result = earlier && !json_is_null(earlier) ? json_deep_copy(earlier) : json_object();
    json_t *gateway = network_member(sandbox, "gateway");
    json_int_t index = (json_int_t)json_array_size(json_object_get(result, "interfaces"));
    /* Before 1.0, an address had to say which family it is of. */
    const char *family = strcmp(invocation->version, CNI_NEWEST_VERSION) == 0 ? NULL : "4";
    json_put(&result, "cniVersion", json_string(invocation->version));
    append(&result, "interfaces",
           json_pack("{ss ss}", "name", invocation->interface, "sandbox", invocation->netns));
    append(&result, "ips",
           json_pack("{ss* sO sO sI}", "version", family, "address",
                     network_member(sandbox, "address"), "gateway", gateway, "interface", index));
    append(&result, "routes", json_pack("{ss sO}", "dst", "0.0.0.0/0", "gw", gateway));
    json_put(&result, "dns", json_pack("{s[O]}", "nameservers", network_member(sandbox, "dns")));
    return result;
}

static bool result_has_address(const json_t *result, const json_t *sandbox)
{
    const json_t *ips = json_object_get(result, "ips");
    for (size_t i = 0; i < json_array_size(ips); i++)
        if (json_equal(json_object_get(json_array_get(ips, i), "address"),
                       network_member(sandbox, "address")))
            return true;
    return false;
}

static json_t *ask(struct cni_invocation *invocation, const char *method, const char *path)
{
    return control_ask(&invocation->control,
                       &(struct control_call){method, invocation->name, path, NULL},
                       &invocation->error);
}

static bool daemon_is_down(const struct error *error)
{
    return error->number == ENOENT || error->number == ECONNREFUSED || error->number == EAGAIN ||
           error->number == EINPROGRESS;
}

static enum cni_code code_for_failed_call(struct cni_invocation *invocation)
{
    struct error *error = &invocation->error;
    if (daemon_is_down(error)) {
        error_remedy(error, "the pod can start once Postern's daemon runs on this node");
        return CNI_TRY_AGAIN;
    }
    if (error->number == EEXIST)
        return CNI_TRY_AGAIN;
    return error->number == ESRCH ? CNI_UNKNOWN_CONTAINER : CNI_REFUSED;
}

static bool names_our_interface(const struct cni_invocation *invocation)
{
    return strcmp(invocation->interface, VETH_SANDBOX_NAME) == 0;
}

static enum cni_code refuse_interface(struct cni_invocation *invocation)
{
    return invocation_fail(invocation, CNI_BAD_VARIABLE,
                           "CNI_IFNAME must be " VETH_SANDBOX_NAME
                           ", since Postern can only be a pod's one network");
}

static bool member_is(const json_t *object, const char *key, const char *value)
{
    return text_equal(text_of(json_member_string(object, key)), text_of(value));
}

static bool has_labels(const json_t *sandbox, json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value)
        if (!json_equal(value, json_object_get(json_object_get(sandbox, "labels"), key)))
            return false;
    return true;
}

/* Checks that `sandbox` is in this network namespace, and that `verify` finds nothing wrong. */
static enum cni_code check_sandbox(struct cni_invocation *invocation, const json_t *sandbox)
{
    if (!member_is(sandbox, "netns", invocation->netns))
        return invocation_fail(invocation, CNI_UNSOUND,
                               "%s is attached in another network namespace", invocation->name);
    if (member_is(sandbox, "state", "offline"))
        return invocation_fail(invocation, CNI_TRY_AGAIN,
                               "the proxy process of %s is being restarted", invocation->name);
    CLEANUP(json_release) json_t *verdict = ask(invocation, "GET", "/verify");
    if (!verdict)
        return code_for_failed_call(invocation);
    if (json_is_true(json_object_get(verdict, "sound")))
        return CNI_SUCCESS;
    const json_t *first = json_array_get(json_object_get(verdict, "findings"), 0);
    return invocation_fail(invocation, CNI_UNSOUND, "%.*s; 'postern verify %s' lists all",
                           TEXT_ARGUMENTS(text_of(json_string_value(first))), invocation->name);
}

static enum cni_code set_result(struct cni_invocation *invocation, const json_t *sandbox)
{
    invocation->result = result_make(invocation, sandbox);
    return invocation->result
               ? CNI_SUCCESS
               : invocation_fail(invocation, CNI_BAD_CONFIGURATION, "`prevResult` is not a result");
}

/* A repeated ADD succeeds if it asks for exactly what the first one made. */
static enum cni_code add_again(struct cni_invocation *invocation, const json_t *body)
{
    CLEANUP(json_release) json_t *sandbox = ask(invocation, "GET", "");
    if (!sandbox)
        return CNI_TRY_AGAIN;
    if (!has_labels(sandbox, json_object_get(body, "pod")) ||
        !has_labels(sandbox, json_object_get(body, "labels")))
        return invocation_fail(invocation, CNI_REFUSED,
                               "%s is already attached, as another pod or with another policy",
                               invocation->name);
    enum cni_code code = check_sandbox(invocation, sandbox);
    return code ? code : set_result(invocation, sandbox);
}

enum cni_code cni_add(struct cni_invocation *invocation)
{
    if (!names_our_interface(invocation))
        return refuse_interface(invocation);
    CLEANUP(json_release)
    json_t *body = json_pack("{ss ss}", "name", invocation->name, "netns", invocation->netns);
    if (!body)
        return invocation_fail(invocation, CNI_BAD_VARIABLE, "CNI_NETNS must be UTF-8");
    enum cni_code code = invocation_read_pod(invocation, body);
    if (code)
        return code;
    CLEANUP(json_release)
    json_t *sandbox =
        control_ask(&invocation->control, &(struct control_call){"POST", NULL, "/sandboxes", body},
                    &invocation->error);
    if (sandbox)
        return set_result(invocation, sandbox);
    return invocation->error.number == EEXIST ? add_again(invocation, body)
                                              : code_for_failed_call(invocation);
}

enum cni_code cni_check(struct cni_invocation *invocation)
{
    const json_t *earlier = json_object_get(invocation->configuration, "prevResult");
    if (!names_our_interface(invocation))
        return refuse_interface(invocation);
    if (!json_is_object(earlier))
        return invocation_fail(invocation, CNI_BAD_CONFIGURATION, "CHECK needs `prevResult`");
    CLEANUP(json_release) json_t *sandbox = ask(invocation, "GET", "");
    if (!sandbox)
        return code_for_failed_call(invocation);
    if (!result_has_address(earlier, sandbox))
        return invocation_fail(invocation, CNI_UNSOUND, "`prevResult` lacks the address of %s",
                               invocation->name);
    return check_sandbox(invocation, sandbox);
}

/*
 * With no daemon there is no gateway, and so nothing in the pod to undo. The runtime now removes
 * the namespace, and a daemon forgets a sandbox whose namespace is gone.
 */
enum cni_code cni_del(struct cni_invocation *invocation)
{
    if (!names_our_interface(invocation))
        return CNI_SUCCESS;
    CLEANUP(json_release) json_t *done = ask(invocation, "DELETE", "");
    if (done || invocation->error.number == ESRCH || daemon_is_down(&invocation->error))
        return CNI_SUCCESS;
    return code_for_failed_call(invocation);
}
