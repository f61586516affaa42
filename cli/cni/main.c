/* postern-cni: a CNI plugin that attaches a pod to its node's daemon. See docs/kubernetes.md. */
#include "cli/cni/verbs.h"
#include "supervisor/json_util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct cni_verb {
    const char *name;
    enum cni_code (*perform)(struct cni_invocation *invocation);
    bool needs_netns;
} verbs[] = {{"ADD", cni_add, true}, {"CHECK", cni_check, true}, {"DEL", cni_del, false}};

/* The runtime may use a version that we do not support, and old runtimes send no configuration. */
static enum cni_code report_versions(struct cni_invocation *invocation)
{
    (void)invocation_read_configuration(invocation);
    const char *asked = json_member_string(invocation->configuration, "cniVersion");
    invocation->result = json_pack("{ss so}", "cniVersion", asked ? asked : CNI_NEWEST_VERSION,
                                   "supportedVersions", cni_versions());
    return invocation->result ? CNI_SUCCESS
                              : invocation_fail(invocation, CNI_IO_FAILURE, "out of memory");
}

static enum cni_code perform(struct cni_invocation *invocation, const char *command)
{
    if (command && strcmp(command, "VERSION") == 0)
        return report_versions(invocation);
    for (size_t i = 0; command && i < ARRAY_LENGTH(verbs); i++) {
        if (strcmp(command, verbs[i].name) != 0)
            continue;
        enum cni_code code = invocation_read_configuration(invocation);
        if (!code)
            code = invocation_read_container(invocation, verbs[i].needs_netns);
        return code ? code : verbs[i].perform(invocation);
    }
    return invocation_fail(
        invocation, CNI_BAD_VARIABLE,
        "CNI_COMMAND must be ADD, CHECK, DEL or VERSION; postern-cni " POSTERN_VERSION
        " is for a container runtime to run");
}

int main(void)
{
    struct cni_invocation invocation = {.version = CNI_NEWEST_VERSION};
    enum cni_code code = perform(&invocation, getenv("CNI_COMMAND"));
    if (code)
        json_replace(&invocation.result,
                     json_pack("{ss si so}", "cniVersion", invocation.version, "code", (int)code,
                               "msg", json_lenient_string(text_of(invocation.error.message))));
    bool written =
        !invocation.result || (json_dumpf(invocation.result, stdout, JSON_ENSURE_ASCII) == 0 &&
                               putchar('\n') != EOF && fflush(stdout) == 0);
    json_decref(invocation.result);
    json_decref(invocation.configuration);
    return written && !code ? EXIT_SUCCESS : EXIT_FAILURE;
}
