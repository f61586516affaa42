/* What is valid in a policy, but probably not what its author meant. */
#pragma once

#include "rules/policy.h"

/* One line of the form "file:line: problem; remedy", without the place if it came from a flag. */
typedef void lint_listener(void *context, const char *warning);

/* Returns the number of warnings. */
size_t policy_lint(const struct policy *policy, lint_listener *listener, void *context);
/* Only the rules that do nothing in a run: those for loopback, and PUSH or MCP with no condition.
 */
void policy_lint_for_run(const struct policy *policy, lint_listener *listener, void *context);
/* Those rules of `granted` that can allow nothing in `policy`, which includes them. */
void policy_lint_granted(const struct policy *policy, const struct policy *granted,
                         bool has_gateway, lint_listener *listener, void *context);
/* Those rules of `revoked` that another rule of `policy` still covers. */
void policy_lint_revoked(const struct policy *policy, const struct policy *revoked,
                         lint_listener *listener, void *context);
