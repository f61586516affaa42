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
    size_t count = 0;
    for (size_t i = 0; i < policy->layer_count; i++)
        count += policy->layers[i]->secret_count;
    return count;
}

const struct layer_secret *policy_layer_secret(const struct policy *policy, size_t index,
                                               unsigned *layer)
{
    for (*layer = 0;; ++*layer) {
        INVARIANT(*layer < policy->layer_count);
        if (index < policy->layers[*layer]->secret_count)
            return &policy->layers[*layer]->secrets[index];
        index -= policy->layers[*layer]->secret_count;
    }
}

struct secret policy_secret(const struct policy *policy, size_t index)
{
    unsigned layer;
    const struct layer_secret *defined = policy_layer_secret(policy, index, &layer);
    return (struct secret){
        .name = defined->name,
        .source = defined->source,
        .location = defined->location,
        .headers = defined->headers[0] ? defined->headers : default_headers,
        .exclusive = defined->exclusive,
        .layer = layer,
        .to = &defined->to,
    };
}

static struct search search_secret(const struct secret *secret, const struct host *host)
{
    return (struct search){.sets = &secret->to, .set_count = 1, .host = host};
}

bool secret_matches(const struct secret *secret, const struct destination *to,
                    const struct request_info *request)
{
    return to->protocol == PROTOCOL_TLS &&
           request_match_allow(search_secret(secret, &to->host), to, request, false).rule;
}

bool secret_has_host(const struct secret *secret, const struct destination *to)
{
    struct search search = search_secret(secret, &to->host);
    return search_next(&search) != NULL;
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
