/* What a container runtime asks of the plugin, as the CNI specification 1.0 passes it. */
#pragma once

#include "supervisor/path.h"

#include <jansson.h>

#define CNI_CONFIGURATION_MAX (4 * 1024 * 1024)
#define CNI_NEWEST_VERSION "1.0.0"

/* Codes below 100 are from the specification's section "Error"; the others are Postern's. */
enum cni_code {
    CNI_SUCCESS = 0,
    CNI_INCOMPATIBLE_VERSION = 1,
    CNI_UNKNOWN_CONTAINER = 3,
    CNI_BAD_VARIABLE = 4,
    CNI_IO_FAILURE = 5,
    CNI_UNDECODABLE = 6,
    CNI_BAD_CONFIGURATION = 7,
    CNI_TRY_AGAIN = 11,
    CNI_REFUSED = 100,
    CNI_UNSOUND = 101,
};

struct cni_invocation {
    json_t *configuration;
    const char *version; /* of the specification, for the reply */
    const char *netns, *interface;
    char name[SANDBOX_NAME_MAX + 1]; /* of the container's sandbox */
    struct path control;
    json_t *result; /* to print, or NULL */
    struct error error;
};

/* The versions that the plugin supports. NULL if out of memory. */
MUST_USE json_t *cni_versions(void);

/* Each fills in its part of `invocation`, or sets its `error` and returns a code. */
enum cni_code invocation_read_configuration(struct cni_invocation *invocation);
enum cni_code invocation_read_container(struct cni_invocation *invocation, bool needs_netns);
/* The members `pod` and `labels` of an attach request, added to `body`. */
enum cni_code invocation_read_pod(struct cni_invocation *invocation, json_t *body);

enum cni_code invocation_fail(struct cni_invocation *invocation, enum cni_code code,
                              const char *format, ...) PRINTF_LIKE(3, 4);
