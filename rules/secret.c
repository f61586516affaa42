#include "rules/secret.h"

#include "rules/layer.h"
#include "rules/match_http.h"

static const char *const default_headers[] = {
    "api-key",   "apikey",       "authorization",  "private-token",
    "x-api-key", "x-auth-token", "x-goog-api-key", NULL,
};

static const char *const other_credentials[] = {
    "cookie",         "deploy-token",         "job-token",
    "x-access-token", "x-amz-security-token", "x-jfrog-art-api",
    "x-nuget-apikey", "x-vault-token",        NULL,
};

size_t policy_secret_count(const struct policy *policy)
{
    return policy->secret_count;
}

const struct layer_secret *policy_layer_secret(const struct policy *policy, size_t index,
                                               unsigned *layer)
{
    for (*layer = 0;; ++*layer) {
        INVARIANT(*layer < policy->layer_count);
        const struct layer_image *image = policy->layers[*layer]->image;
        if (index < image->secret_count)
            return (const struct layer_secret *)image_follow(&image->secrets) + index;
        index -= image->secret_count;
    }
}

struct secret policy_secret(const struct policy *policy, size_t index)
{
    unsigned layer;
    const struct layer_secret *defined = policy_layer_secret(policy, index, &layer);
    struct secret secret = {
        .name = image_follow(&defined->name),
        .prefix = defined->prefix ? image_follow(&defined->prefix) : NULL,
        .query = defined->query ? image_follow(&defined->query) : NULL,
        .scrub = !defined->skips_scrub,
        .source = defined->source,
        .location = image_follow(&defined->location),
        .exclusive = defined->exclusive,
        .exclusive_is_set = defined->exclusive_is_set,
        .policy = policy,
        .layer = layer,
        .to = image_follow(&defined->to),
    };
    if (!defined->headers[0])
        memcpy(secret.headers, default_headers, sizeof default_headers);
    for (size_t i = 0; defined->headers[i]; i++)
        secret.headers[i] = image_follow(&defined->headers[i]);
    return secret;
}

bool secret_matches(const struct secret *secret, const struct destination *to,
                    const struct request_info *request)
{
    struct budget budget = {VERDICT_STEPS_MAX};
    return to->protocol == PROTOCOL_TLS &&
           match_http_allow(secret_search(secret, &to->host, &budget), to, request, MATCH_ALL).rule;
}

bool secret_has_host(const struct secret *secret, const struct destination *to)
{
    struct budget budget = {VERDICT_STEPS_MAX};
    struct host_search search = secret_search(secret, &to->host, &budget);
    return host_search_next(&search) || budget_exhausted(&budget);
}

bool secret_is_exclusive_at(const struct secret *secret, const struct destination *to)
{
    return (secret->exclusive_is_set ? secret->exclusive
                                     : policy_has_model_at(secret->policy, &to->host)) &&
           secret_has_host(secret, to);
}

static bool is_among(struct text name, const char *const *headers)
{
    while (*headers && !text_equal_nocase(name, text_of(*headers)))
        headers++;
    return *headers != NULL;
}

bool secret_uses_header(const struct secret *secret, struct text name)
{
    return is_among(name, secret->headers);
}

bool header_is_credential(struct text name)
{
    return is_among(name, default_headers) || is_among(name, other_credentials);
}
