/* Names and addresses that, inside a sandbox, mean the sandbox itself. */
#pragma once

#include "rules/host.h"

struct policy;

/* `localhost`, a name below it (RFC 6761 section 6.3), or a loopback address. */
bool host_is_loopback(const struct host *host);
/* Does the policy both allow this name and let it lead to this address of the host's loopback? */
bool policy_opens_loopback(const struct policy *policy, const struct host *name,
                           const struct address *address);
