/* What a reload changed. A NULL layer is an empty one. Both return NULL for want of memory. */
#pragma once

#include "supervisor/sandbox/layers.h"

/* The `Changes` of docs/openapi.yaml: rules and settings added and removed, and secrets rotated. */
MUST_USE json_t *policy_diff(const struct policy_layer *before, const struct policy_layer *after);
/* The names of the secrets that have a value in `after` which they did not have in `before`. */
MUST_USE json_t *policy_diff_secrets(const struct policy_layer *before,
                                     const struct policy_layer *after);
