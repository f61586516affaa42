/* What a policy says about secrets. It never holds their values. Nothing here allocates. */
#pragma once

#include "rules/eval.h"

#define SECRETS_MAX 64 /* in all layers together */
#define SECRET_HEADERS_MAX 16
#define SECRET_PREFIX_MAX 64

enum secret_source {
    SECRET_FROM_ENVIRONMENT,
    SECRET_FROM_FILE,
};

/* The pointers are valid as long as the policy is. */
struct secret {
    const char *name;   /* the variable that holds the placeholder in the sandbox */
    const char *prefix; /* of the placeholder, or NULL to follow the value's */
    const char *query;  /* the parameter that may hold the placeholder, or NULL */
    bool scrub;
    enum secret_source source;
    const char *location; /* a variable's name, or a path */
    /* Lower case, ends in NULL; the defaults if none was given. */
    const char *headers[SECRET_HEADERS_MAX + 1];
    bool exclusive, exclusive_is_set; /* as written; see secret_is_exclusive_at */
    const struct policy *policy;
    unsigned layer; /* 0 for the lowest layer of the policy that was asked */
    const struct rule_set *to;
};

size_t policy_secret_count(const struct policy *policy);
/* Lower layers first, and by name within a layer. `index` is below policy_secret_count. */
struct secret policy_secret(const struct policy *policy, size_t index);

/* May the secret's value go into this request? Only over TLS, and under every variant of the path.
 */
MUST_USE bool secret_matches(const struct secret *secret, const struct destination *to,
                             const struct request_info *request);
/*
 * Does any of its rules name this host, whatever the port, protocol, method and path? Also true if
 * the work of one verdict is not enough to tell.
 */
MUST_USE bool secret_has_host(const struct secret *secret, const struct destination *to);
/*
 * Must this host get no other credential? Unless the policy says, only a host of the secret's that
 * has rules for a model's API, where another account's key would be a way out.
 */
MUST_USE bool secret_is_exclusive_at(const struct secret *secret, const struct destination *to);
/* Is this one of its headers, in any case? */
bool secret_uses_header(const struct secret *secret, struct text name);
/* Is this a header that usually carries a credential, in any case? For `exclusive`. */
bool header_is_credential(struct text name);
