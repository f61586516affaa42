/* The values of secrets: reading them, and checking those that arrive from elsewhere. */
#pragma once

#include "base/sha256.h"
#include "rules/policy.h"
#include "rules/secret.h"

#include <jansson.h>

#define SECRET_VALUE_MAX (16 * 1024)
/* The limit for one layer, so that the values of two layers fit in one message to a proxy. */
#define SECRET_VALUES_MAX (48 * 1024)

/* Can a header carry it? No message quotes it. */
MUST_USE bool secret_check_value(struct text value, struct error *error);
/* One line of text from this process's environment or from a file, as a JSON string. */
MUST_USE json_t *secret_read(enum secret_source source, const char *location, struct error *error);
/* The same for the secret `name`, which a file's content must not assign to. */
MUST_USE json_t *secret_read_named(const char *name, enum secret_source source,
                                   const char *location, struct error *error);
/* The same from what a command printed. */
MUST_USE json_t *secret_from_output(struct text output, struct error *error);
/*
 * {NAME: VALUE} for the secrets of `policy`. Those in `given`, which may be NULL, are not read.
 * With `pass_over`, one whose variable is not set is left out instead of being an error.
 */
MUST_USE json_t *secrets_read(const struct policy *policy, const json_t *given, bool pass_over,
                              struct error *error);
/* The same, from `given`, or else from `earlier`. Either may be NULL. Reads nothing. */
MUST_USE json_t *secrets_choose(const struct policy *policy, const json_t *given,
                                const json_t *earlier, struct error *error);

/* For this process and those that it starts from now on. Reading a secret also does this. */
void secrets_forbid_core_files(void);
/*
 * The key that placeholders are derived from, which is kept in the user's state directory, or else
 * in `other_dir` unless that is NULL. If neither can be written, it lasts only for this process.
 */
struct digest secrets_placeholder_key(const char *other_dir);
