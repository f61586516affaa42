#include "proxy/exchange/secrets.h"

#include "base/base64.h"
#include "proxy/exchange/credential.h"
#include "wire/http/method_override.h"
#include "wire/http/syntax.h"

#include <stdlib.h>
#include <string.h>

struct secret_value {
    struct secret secret;
    char *placeholder, *value; /* both NULL if the supervisor gave none */
};

struct secrets {
    size_t count;
    struct secret_value all[];
};

/* The search of one request's headers. */
struct secret_search {
    const struct secrets *secrets;
    const struct secret_query *query;
    uint64_t used; /* a bit for each secret */
    size_t placeholders;
    struct secret_result result;
};

_Static_assert(SECRETS_MAX <= 64, "`used` has a bit for each secret");

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; secrets && i < secrets->count; i++) {
        if (secrets->all[i].value)
            explicit_bzero(secrets->all[i].value, strlen(secrets->all[i].value));
        free(secrets->all[i].value);
        free(secrets->all[i].placeholder);
    }
    free(secrets);
}

static bool load_value(struct secret_value *each, const struct policy_command *values)
{
    for (size_t i = 0; i < values->secret_count; i++) {
        const struct secret_binding *given = &values->secrets[i];
        if (strcmp(given->name, each->secret.name) != 0 || !*given->placeholder)
            continue;
        each->placeholder = strdup(given->placeholder);
        each->value = strdup(given->value);
        return each->placeholder && each->value;
    }
    return true;
}

struct secrets *secrets_new(const struct policy_command *values, const struct policy *policy,
                            struct error *error)
{
    size_t count = policy_secret_count(policy);
    struct secrets *secrets = calloc(1, sizeof *secrets + count * sizeof secrets->all[0]);
    bool loaded = secrets != NULL;
    for (size_t i = 0; loaded && i < count; i++) {
        secrets->all[secrets->count++].secret = policy_secret(policy, i);
        loaded = load_value(&secrets->all[i], values);
    }
    if (loaded)
        return secrets;
    secrets_free(secrets);
    error_memory(error);
    return NULL;
}

void outgoing_head_start(struct outgoing_head *head, const struct message *request)
{
    head->message = *request;
    head->message.storage = NULL;
    head->message.fields = head->fields;
    head->value_count = 0;
    for (size_t i = 0; i < request->field_count; i++)
        head->fields[i] = request->fields[i];
}

void outgoing_head_free(struct outgoing_head *head)
{
    while (head->value_count)
        buffer_wipe(&head->values[--head->value_count]);
}

static void deny(struct secret_search *search, enum reason reason, const char *detail)
{
    search->result.reason = reason;
    search->result.detail = detail;
}

/* The secret whose placeholder comes first in `text`, and where; NULL if there is none. */
static const struct secret_value *first_placeholder(const struct secrets *secrets, struct text text,
                                                    size_t *at)
{
    const struct secret_value *first = NULL;
    *at = text.length;
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret_value *each = &secrets->all[i];
        size_t found = each->placeholder ? text_find_text(text, text_of(each->placeholder)) : *at;
        if (found < *at) {
            *at = found;
            first = each;
        }
    }
    return first;
}

static bool may_use(struct secret_search *search, const struct secret_value *each,
                    struct text header)
{
    const struct secret_query *query = search->query;
    uint64_t bit = 1ULL << (size_t)(each - search->secrets->all);
    const char *detail = NULL;
    if (++search->placeholders > PLACEHOLDERS_MAX) {
        deny(search, REASON_LIMIT, "the request has too many placeholders");
        return false;
    }
    if (!secret_matches(&each->secret, query->to, query->info))
        detail = "the secret is not for this destination";
    else if (query->is_alias)
        detail = "the secret is not for another site at this address";
    else if (!secret_uses_header(&each->secret, header))
        detail = "the secret is not for this header";
    else if (request_is_trace(query->request))
        detail = "this method would send the secret back";
    search->used = detail ? bit : search->used | bit;
    if (detail)
        deny(search, REASON_SECRET_MISPLACED, detail);
    return !detail;
}

/* Judges each placeholder in `text`. With `out`, adds the text to it with the values put in. */
static void replace_all(struct secret_search *search, struct text header, struct text text,
                        struct buffer *out)
{
    size_t at;
    for (const struct secret_value *each; (each = first_placeholder(search->secrets, text, &at));) {
        if (!may_use(search, each, header))
            return;
        if (out) {
            buffer_add(out, text_head(text, at));
            buffer_add(out, text_of(each->value));
        }
        text = text_skip(text, at + strlen(each->placeholder));
    }
    if (out)
        buffer_add(out, text);
}

static void inject(struct secret_search *search, struct text text, bool basic, struct field *field,
                   struct outgoing_head *head)
{
    CLEANUP(buffer_wipe) struct buffer plain = BUFFER(MESSAGE_HEAD_MAX);
    replace_all(search, field->name, text, &plain);
    if (search->result.detail)
        return;
    struct buffer *value = &head->values[head->value_count++];
    *value = BUFFER(MESSAGE_HEAD_MAX);
    if (basic) {
        buffer_add(value, TEXT("Basic "));
        base64_encode(value, buffer_text(&plain));
    } else {
        buffer_add(value, buffer_text(&plain));
    }
    field->value = buffer_text(value);
    if (plain.failed || value->failed || !syntax_is_value(field->value))
        deny(search, REASON_LIMIT, "the secret does not fit in the header");
}

/* Would an exclusive secret's host take this header for a credential? */
static bool is_credential_header(const struct secret_search *search, struct text header)
{
    for (size_t i = 0; search->result.exclusive && i < search->secrets->count; i++) {
        const struct secret *secret = &search->secrets->all[i].secret;
        if (secret_is_exclusive_at(secret, search->query->to) &&
            credential_is_header(secret, header))
            return true;
    }
    return false;
}

static void search_field(struct secret_search *search, size_t index, struct outgoing_head *head)
{
    CLEANUP(buffer_free) struct buffer decoded = BUFFER(MESSAGE_HEAD_MAX);
    struct field field = search->query->request->fields[index];
    size_t at;
    bool basic = text_starts_nocase(field.value, TEXT("Basic ")) &&
                 !first_placeholder(search->secrets, field.value, &at) &&
                 base64_decode(&decoded, text_trim(text_skip(field.value, strlen("Basic "))));
    struct text text = basic ? buffer_text(&decoded) : field.value;
    const struct secret_value *first = first_placeholder(search->secrets, text, &at);
    if (decoded.failed)
        deny(search, REASON_LIMIT, "the proxy is out of memory");
    else if (is_credential_header(search, field.name) &&
             !(first && credential_is_only(text, at, strlen(first->placeholder), basic)))
        deny(search, REASON_OWN_CREDENTIAL, "a header holds a credential other than the secret");
    else if (first && head)
        inject(search, text, basic, &head->fields[index], head);
    else if (first)
        replace_all(search, field.name, text, NULL);
}

struct secret_result secrets_apply(const struct secrets *secrets, const struct secret_query *query,
                                   struct buffer *names, struct outgoing_head *head)
{
    struct secret_search search = {.secrets = secrets, .query = query};
    buffer_free(names);
    if (secrets->count == 0)
        return search.result;
    for (size_t i = 0; i < secrets->count; i++)
        search.result.exclusive |= secret_is_exclusive_at(&secrets->all[i].secret, query->to);
    if (search.result.exclusive && credential_in_query(query->request->target))
        deny(&search, REASON_OWN_CREDENTIAL, "the query holds a credential");
    for (size_t i = 0; i < query->request->field_count && !search.result.detail; i++)
        search_field(&search, i, head);
    for (size_t i = 0; i < secrets->count; i++)
        if (search.used >> i & 1)
            buffer_format(names, "%s%s", buffer_length(names) ? "," : "",
                          secrets->all[i].secret.name);
    if (names->failed)
        deny(&search, REASON_LIMIT, "the proxy is out of memory");
    return search.result;
}

bool secrets_allow(const struct secrets *secrets, struct text names, const struct destination *to,
                   const struct request_info *info)
{
    while (names.length) {
        struct text name = text_split(&names, ',');
        bool allowed = false;
        for (size_t i = 0; i < secrets->count; i++)
            allowed |= text_equal(name, text_of(secrets->all[i].secret.name)) &&
                       secret_matches(&secrets->all[i].secret, to, info);
        if (!allowed)
            return false;
    }
    return true;
}
