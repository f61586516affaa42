/* The secrets that a proxy has been given: placeholders, values, and what replies are searched for.
 */
#pragma once

#include "base/error.h"
#include "ipc/command.h"
#include "wire/scrub.h"

struct secret_value {
    struct secret secret;
    char *placeholder, *value; /* both NULL if the supervisor gave none */
};

/* Replaced as a whole with each policy. A set of secrets is a mask with a bit for each index. */
struct secrets {
    uint64_t serial;                 /* one more than that of the store that it replaced */
    struct scrub_patterns *patterns; /* NULL if the proxy has never had a secret */
    size_t count;
    struct secret_value all[];
};

_Static_assert(SECRETS_MAX <= 64, "a mask has a bit for each secret");

/*
 * `retired` is as in COMMAND_RETIRED, and `previous` may be NULL. The result lasts no longer than
 * `policy`, and is NULL on failure.
 */
MUST_USE struct secrets *secrets_new(const struct policy_command *values, struct text retired,
                                     const struct policy *policy, const struct secrets *previous,
                                     struct error *error);
/* Wipes the values. Takes NULL. */
void secrets_free(struct secrets *secrets);

/* The secrets that have this host in `to`. */
uint64_t secrets_for_host(const struct secrets *secrets, const struct destination *to);
/* Adds to `names`, which has commas between, each of these secrets that it lacks. */
void secrets_add_names(const struct secrets *secrets, uint64_t mask, struct buffer *names);
bool secret_names_have(struct text names, const char *name);
