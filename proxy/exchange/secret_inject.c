#include "proxy/exchange/secret_inject.h"

#include "base/base64.h"
#include "proxy/exchange/credential.h"
#include "wire/http/method_override.h"

#include <stdlib.h>
#include <string.h>

/* Each one means searching the rest of its header again. */
#define SWAPS_MAX 16

struct held {
    struct secret secret;
    char *placeholder, *value; /* both NULL if the supervisor gave none */
};

struct vault {
    size_t count;
    struct held held[];
};

struct swapping {
    const struct vault *vault;
    const struct destination *to;
    const struct request_info *facts;
    bool is_alias, asks_for_echo;
    uint64_t used; /* a bit for each of the vault's secrets */
    size_t count;
    struct swap result;
};

_Static_assert(SECRETS_MAX <= 64, "`used` has a bit for each secret");

void vault_free(struct vault *vault)
{
    for (size_t i = 0; vault && i < vault->count; i++) {
        if (vault->held[i].value)
            explicit_bzero(vault->held[i].value, strlen(vault->held[i].value));
        free(vault->held[i].value);
        free(vault->held[i].placeholder);
    }
    free(vault);
}

static bool held_fill(struct held *held, const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *name, *placeholder, *value;
        if (json_unpack(json_array_get(values, i), "{ss ss ss}", "name", &name, "placeholder",
                        &placeholder, "value", &value) != 0 ||
            strcmp(name, held->secret.name) != 0 || !*placeholder)
            continue;
        held->placeholder = strdup(placeholder);
        held->value = strdup(value);
        return held->placeholder && held->value;
    }
    return true;
}

struct vault *vault_new(const json_t *values, const struct policy *policy, struct error *error)
{
    size_t count = policy_secret_count(policy);
    struct vault *vault = calloc(1, sizeof *vault + count * sizeof vault->held[0]);
    bool filled = vault != NULL;
    for (size_t i = 0; filled && i < count; i++) {
        vault->held[vault->count++].secret = policy_secret(policy, i);
        filled = held_fill(&vault->held[i], values);
    }
    if (filled)
        return vault;
    vault_free(vault);
    error_memory(error);
    return NULL;
}

static void swapping_refuse(struct swapping *swapping, enum reason reason, const char *detail)
{
    swapping->result.refused = true;
    swapping->result.reason = reason;
    swapping->result.detail = detail;
}

/* The secret whose placeholder comes first in `text`, and where; NULL if there is none. */
static const struct held *first_placeholder(const struct vault *vault, struct text text, size_t *at)
{
    const struct held *first = NULL;
    *at = text.length;
    for (size_t i = 0; i < vault->count; i++) {
        const struct held *held = &vault->held[i];
        size_t found = held->placeholder ? text_find_text(text, text_of(held->placeholder)) : *at;
        if (found < *at) {
            *at = found;
            first = held;
        }
    }
    return first;
}

static bool may_use(struct swapping *swapping, const struct held *held, struct text header)
{
    uint64_t bit = 1ULL << (size_t)(held - swapping->vault->held);
    const char *detail = NULL;
    if (!secret_matches(&held->secret, swapping->to, swapping->facts))
        detail = "the secret is not for this destination";
    else if (swapping->is_alias)
        detail = "the secret is not for another site at this address";
    else if (!secret_uses_header(&held->secret, header))
        detail = "the secret is not for this header";
    else if (swapping->asks_for_echo)
        detail = "this method would send the secret back";
    swapping->used = detail ? bit : swapping->used | bit;
    if (detail)
        swapping_refuse(swapping, REASON_SECRET_MISPLACED, detail);
    return !detail;
}

/* Adds `text` to `out` with its placeholders replaced. What is put in is not searched again. */
static void replace_all(struct swapping *swapping, struct text header, struct text text,
                        struct buffer *out)
{
    size_t at;
    for (const struct held *held; (held = first_placeholder(swapping->vault, text, &at));) {
        if (++swapping->count > SWAPS_MAX)
            swapping_refuse(swapping, REASON_LIMIT, "the request has too many placeholders");
        if (swapping->result.refused || !may_use(swapping, held, header))
            return;
        buffer_add(out, text_head(text, at));
        buffer_add(out, text_of(held->value));
        text = text_skip(text, at + strlen(held->placeholder));
    }
    buffer_add(out, text);
}

static bool is_guarded(const struct swapping *swapping, struct text header)
{
    for (size_t i = 0; i < swapping->vault->count; i++) {
        const struct secret *secret = &swapping->vault->held[i].secret;
        if (secret->exclusive && secret_has_host(secret, swapping->to) &&
            credential_is_header(secret, header))
            return true;
    }
    return false;
}

static void swap_field(struct swapping *swapping, struct message *request, size_t index)
{
    CLEANUP(buffer_free) struct buffer decoded = BUFFER(MESSAGE_HEAD_MAX);
    CLEANUP(buffer_wipe) struct buffer swapped = BUFFER(MESSAGE_HEAD_MAX);
    CLEANUP(buffer_wipe) struct buffer encoded = BUFFER(MESSAGE_HEAD_MAX);
    struct field field = request->fields[index];
    size_t at;
    bool basic = text_starts_nocase(field.value, TEXT("Basic ")) &&
                 !first_placeholder(swapping->vault, field.value, &at) &&
                 base64_decode(&decoded, text_trim(text_skip(field.value, strlen("Basic "))));
    struct text text = basic ? buffer_text(&decoded) : field.value;
    const struct held *held = first_placeholder(swapping->vault, text, &at);
    if (swapping->result.exclusive && is_guarded(swapping, field.name) &&
        !(held && credential_is_only(text, at, strlen(held->placeholder), basic))) {
        swapping_refuse(swapping, REASON_OWN_CREDENTIAL, "a header brings a credential");
        return;
    }
    if (!held)
        return;
    replace_all(swapping, field.name, text, &swapped);
    if (basic) {
        buffer_add(&encoded, TEXT("Basic "));
        base64_encode(&encoded, buffer_text(&swapped));
    }
    if (!swapping->result.refused &&
        (swapped.failed || encoded.failed ||
         !message_set_value(request, index, buffer_text(basic ? &encoded : &swapped))))
        swapping_refuse(swapping, REASON_LIMIT, "the secret does not fit in the header");
}

struct swap vault_swap(const struct vault *vault, const struct destination *to,
                       const struct host *named, const struct request_info *facts,
                       struct message *request, struct buffer *names)
{
    if (vault->count == 0)
        return (struct swap){0};
    struct swapping swapping = {.vault = vault,
                                .to = to,
                                .facts = facts,
                                .is_alias = !host_equal(named, &to->host),
                                .asks_for_echo = request_is_trace(request)};
    for (size_t i = 0; i < vault->count; i++)
        swapping.result.exclusive |=
            vault->held[i].secret.exclusive && secret_has_host(&vault->held[i].secret, to);
    if (swapping.result.exclusive && credential_in_query(request->target))
        swapping_refuse(&swapping, REASON_OWN_CREDENTIAL, "the query brings a credential");
    for (size_t i = 0; i < request->field_count && !swapping.result.refused; i++)
        swap_field(&swapping, request, i);
    for (size_t i = 0; i < vault->count; i++)
        if (swapping.used >> i & 1)
            buffer_format(names, "%s%s", buffer_length(names) ? "," : "",
                          vault->held[i].secret.name);
    if (names->failed)
        swapping_refuse(&swapping, REASON_LIMIT, "the proxy is out of memory");
    return swapping.result;
}

bool vault_allows(const struct vault *vault, struct text names, const struct destination *to,
                  const struct request_info *facts)
{
    while (names.length) {
        struct text name = text_split(&names, ',');
        bool allowed = false;
        for (size_t i = 0; i < vault->count; i++)
            allowed |= text_equal(name, text_of(vault->held[i].secret.name)) &&
                       secret_matches(&vault->held[i].secret, to, facts);
        if (!allowed)
            return false;
    }
    return true;
}
