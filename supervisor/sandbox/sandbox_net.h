/*
 * A sandbox's gateway, which follows its policy, and the files and variables that configure the
 * sandbox's network.
 */
#pragma once

#include "certs/trust.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/sandbox/sandbox.h"

#define NETWORK_FILE_COUNT 3

/* Fills in the plan and the policy of `options`. */
MUST_USE bool sandbox_net_open(struct sandbox *sandbox, int namespace,
                               struct gateway_options options, struct error *error);
/* Makes the ruleset fit `policy`. Harmless for a sandbox that has no gateway. */
MUST_USE bool sandbox_net_set_policy(struct sandbox *sandbox, const struct policy *policy,
                                     struct error *error);

struct network_file {
    const char *name;
    const char *covers[2]; /* its path in the sandbox, then NULL */
    char content[512];
};

/* resolv.conf, hosts and nsswitch.conf. `host_name` gets a loopback address, unless it is NULL. */
void sandbox_net_files(const struct subnet *plan, const char *host_name,
                       struct network_file files[NETWORK_FILE_COUNT]);
/*
 * ["NAME=VALUE"]: its placeholders, and what makes clients trust the files of `trust` (or NULL) in
 * `folder`. `covered` is as for trust_environment_make. NULL for want of memory.
 */
MUST_USE json_t *sandbox_net_variables(struct sandbox *sandbox, const struct trust *trust,
                                       const char *folder, bool covered);
