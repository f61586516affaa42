/* The specification's "Result", for a sandbox as the control API describes it. */
#pragma once

#include "cli/cni/invocation.h"

/* Adds to `prevResult`, if the configuration has one. NULL if that is malformed. */
MUST_USE json_t *result_make(const struct invocation *invocation, const json_t *sandbox);
/* Does `result` give the sandbox's address? */
bool result_has_address(const json_t *result, const json_t *sandbox);
