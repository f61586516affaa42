#include "cli/cni/invocation.h"

#include "base/file.h"
#include "supervisor/json_util.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_PREFIX "pod-"
#define USUAL_CONTROL "/run/postern/control.sock"
#define ANNOTATIONS_CAPABILITY "io.kubernetes.cri.pod-annotations"
#define POLICY_ANNOTATION "postern/policy"

static const char *const versions[] = {"0.3.1", "0.4.0", CNI_NEWEST_VERSION};

json_t *cni_versions(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_LENGTH(versions); i++)
        json_collect(&list, json_string(versions[i]));
    return list;
}

enum cni_code invocation_fail(struct cni_invocation *invocation, enum cni_code code,
                              const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(invocation->error.message, sizeof invocation->error.message, format, arguments);
    va_end(arguments);
    return code;
}

enum cni_code invocation_read_configuration(struct cni_invocation *invocation)
{
    CLEANUP(buffer_free) struct buffer input = BUFFER(CNI_CONFIGURATION_MAX);
    struct error *error = &invocation->error;
    bool read = file_read_fd(STDIN_FILENO, &input, error);
    invocation->configuration = read ? json_parse_object(buffer_text(&input), error) : NULL;
    if (!invocation->configuration) {
        error_prefix(error, "the network configuration on standard input");
        return read ? CNI_UNDECODABLE : CNI_IO_FAILURE;
    }
    const char *version = json_member_string(invocation->configuration, "cniVersion");
    for (size_t i = 0; version && i < ARRAY_LENGTH(versions); i++) {
        if (strcmp(version, versions[i]) == 0) {
            invocation->version = versions[i];
            return CNI_SUCCESS;
        }
    }
    return invocation_fail(invocation, CNI_INCOMPATIBLE_VERSION,
                           "cniVersion '%.32s' is not supported; write " CNI_NEWEST_VERSION,
                           version ? version : "");
}

static enum cni_code read_control(struct cni_invocation *invocation)
{
    const json_t *given = json_object_get(invocation->configuration, "control");
    const char *path = given ? json_string_value(given) : USUAL_CONTROL;
    if (path && path[0] == '/' && path_format(&invocation->control, &invocation->error, "%s", path))
        return CNI_SUCCESS;
    return invocation_fail(invocation, CNI_BAD_CONFIGURATION,
                           "`control` must be the absolute path of the daemon's socket");
}

enum cni_code invocation_read_container(struct cni_invocation *invocation, bool needs_netns)
{
    const char *id = getenv("CNI_CONTAINERID");
    const int size = sizeof invocation->name;
    if (!id || !name_check(id, &invocation->error) ||
        snprintf(invocation->name, size, NAME_PREFIX "%s", id) >= size)
        return invocation_fail(
            invocation, CNI_BAD_VARIABLE,
            "CNI_CONTAINERID must be up to %zu letters, digits, '.', '_' and '-'",
            SANDBOX_NAME_MAX - strlen(NAME_PREFIX));
    invocation->interface = getenv("CNI_IFNAME");
    if (!text_of(invocation->interface).length)
        return invocation_fail(invocation, CNI_BAD_VARIABLE, "CNI_IFNAME is not set");
    invocation->netns = getenv("CNI_NETNS");
    if (needs_netns && !text_starts(text_of(invocation->netns), TEXT("/")))
        return invocation_fail(invocation, CNI_BAD_VARIABLE,
                               "CNI_NETNS must be the absolute path of a network namespace");
    return read_control(invocation);
}

/* NULL unless CNI_ARGS has the key exactly once, with a value in UTF-8. */
static json_t *argument(struct text key)
{
    struct text found = {0};
    size_t count = 0;
    for (struct text rest = text_of(getenv("CNI_ARGS")); rest.length;) {
        struct text value = text_split(&rest, ';');
        if (text_equal(text_split(&value, '='), key) && count++ == 0)
            found = value;
    }
    return count == 1 && found.length ? json_stringn(found.data, found.length) : NULL;
}

enum cni_code invocation_read_pod(struct cni_invocation *invocation, json_t *body)
{
    const json_t *runtime = json_object_get(invocation->configuration, "runtimeConfig");
    json_t *policy =
        json_object_get(json_object_get(runtime, ANNOTATIONS_CAPABILITY), POLICY_ANNOTATION);
    CLEANUP(json_release) json_t *namespace = argument(TEXT("K8S_POD_NAMESPACE"));
    CLEANUP(json_release) json_t *name = argument(TEXT("K8S_POD_NAME"));
    CLEANUP(json_release) json_t *uid = argument(TEXT("K8S_POD_UID"));
    if (!namespace || !name)
        return invocation_fail(invocation, CNI_BAD_VARIABLE,
                               "CNI_ARGS must give K8S_POD_NAMESPACE and K8S_POD_NAME, once each");
    if (policy && !json_is_string(policy))
        return invocation_fail(invocation, CNI_BAD_CONFIGURATION,
                               "the annotation " POLICY_ANNOTATION " must be a string");
    if (json_object_update_new(body, json_pack("{s{sO sO*} s{sO sO*}}", "pod", "namespace",
                                               namespace, "policy", policy, "labels", "pod", name,
                                               "pod_uid", uid)) != 0)
        return invocation_fail(invocation, CNI_IO_FAILURE, "out of memory");
    return CNI_SUCCESS;
}
