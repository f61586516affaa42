/* The values of secrets: reading them, and checking those that arrive from elsewhere. */
#pragma once

#include "rules/policy.h"
#include "rules/secret.h"

#include <jansson.h>

#define SECRET_VALUE_MAX (16 * 1024)
/* For one layer, so that two layers' fit one message to a proxy. */
#define SECRET_VALUES_MAX (48 * 1024)

/* One line of text from this process's environment or from a file, as a JSON string. */
MUST_USE json_t *secret_read(enum secret_source source, const char *location, struct error *error);
/*
 * {NAME: VALUE} for the secrets of `policy`. With `pass_over`, one whose variable is not set is
 * left out instead of being an error.
 */
MUST_USE json_t *secrets_read(const struct policy *policy, bool pass_over, struct error *error);
/* The same, from `given`, or else from `earlier`. Either may be NULL. Reads nothing. */
MUST_USE json_t *secrets_choose(const struct policy *policy, const json_t *given,
                                const json_t *earlier, struct error *error);
