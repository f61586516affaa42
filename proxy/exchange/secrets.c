#include "proxy/exchange/secrets.h"

#include "base/base64.h"
#include "proxy/exchange/credential.h"
#include "wire/http/method_override.h"
#include "wire/http/syntax.h"
#include "wire/placeholder.h"

#include <string.h>

/* The search of one request's target and headers. */
struct secret_search {
    const struct secrets *secrets;
    const struct secret_query *query;
    uint64_t used; /* a bit for each secret */
    size_t placeholders;
    struct secret_result result;
};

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

/* `header` is empty for the secret's own query parameter. */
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
    else if (header.length && !secret_uses_header(&each->secret, header))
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

/* Does a client send its credential in this header? */
static bool is_sign_in_header(const struct secrets *secrets, struct text header)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (secret_uses_header(&secrets->all[i].secret, header))
            return true;
    return header_is_credential(header);
}

/* A secret's host would answer 401, and hide the cause. Another may be a second gateway's. */
static void note_stale(struct secret_search *search)
{
    if (secrets_for_host(search->secrets, search->query->to))
        deny(search, REASON_STALE_PLACEHOLDER, "the credential is a stale placeholder");
    else
        search->result.hint = "the credential is a stale placeholder, which is not replaced; give "
                              "this sandbox the secret, or remove the client's stored login";
}

static void search_field(struct secret_search *search, size_t index, struct outgoing_head *head)
{
    CLEANUP(buffer_free) struct buffer decoded = BUFFER(MESSAGE_HEAD_MAX);
    struct field field = search->query->request->fields[index];
    size_t at;
    if (search->secrets->count == 0 && !header_is_credential(field.name))
        return;
    bool basic = text_starts_nocase(field.value, TEXT("Basic ")) &&
                 !first_placeholder(search->secrets, field.value, &at) &&
                 base64_decode(&decoded, text_trim(text_skip(field.value, strlen("Basic "))));
    struct text text = basic ? buffer_text(&decoded) : field.value;
    const struct secret_value *first = first_placeholder(search->secrets, text, &at);
    if (!first && is_sign_in_header(search->secrets, field.name) && placeholder_form_in(text))
        note_stale(search);
    if (search->result.detail)
        return;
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

/* The secret that `parameter`, which is NAME=VALUE, asks for. */
static const struct secret_value *secret_in_parameter(const struct secrets *secrets,
                                                      struct text parameter)
{
    struct text name = text_split(&parameter, '=');
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret_value *each = &secrets->all[i];
        if (each->secret.query && each->placeholder &&
            text_equal(name, text_of(each->secret.query)) &&
            text_equal(parameter, text_of(each->placeholder)))
            return each;
    }
    return NULL;
}

/* For the path, or a parameter, that goes out as it is. */
static void note_placeholder(struct secret_search *search, struct text text)
{
    size_t at;
    if (first_placeholder(search->secrets, text, &at) || placeholder_form_in(text))
        search->result.hint = "a placeholder in the path or query is not replaced; send it in a "
                              "header, or name the parameter in the secret's `query` key";
}

static void check_parameter(struct secret_search *search, struct text parameter)
{
    note_placeholder(search, parameter);
    for (size_t i = 0; search->result.exclusive && i < search->secrets->count; i++) {
        const struct secret *secret = &search->secrets->all[i].secret;
        if (credential_in_query(secret, parameter) &&
            secret_is_exclusive_at(secret, search->query->to))
            deny(search, REASON_OWN_CREDENTIAL, "the query holds a credential");
    }
}

/* Only & ends a parameter here. After a semicolon, many servers would see the value in another. */
static void search_target(struct secret_search *search, struct outgoing_head *head)
{
    struct text target = search->query->request->target, rest = query_of(target);
    CLEANUP(buffer_wipe) struct buffer changed = BUFFER(MESSAGE_HEAD_MAX);
    size_t copied = 0;
    note_placeholder(search, message_path(search->query->request));
    while (rest.length && !search->result.detail) {
        size_t start = target.length - rest.length;
        struct text parameter = text_split(&rest, '&');
        const struct secret_value *each = secret_in_parameter(search->secrets, parameter);
        if (!each) {
            check_parameter(search, parameter);
        } else if (may_use(search, each, (struct text){0}) && head) {
            buffer_add(
                &changed,
                text_skip(text_head(target, start + strlen(each->secret.query) + 1), copied));
            query_add_escaped(&changed, text_of(each->value));
            copied = start + parameter.length;
        }
    }
    if (!copied || search->result.detail)
        return;
    buffer_add(&changed, text_skip(target, copied));
    if (changed.failed) {
        deny(search, REASON_LIMIT, "the secret does not fit in the query");
        return;
    }
    head->message.target = buffer_text(&changed);
    head->values[head->value_count++] = changed;
    changed = BUFFER(0);
}

struct secret_result secrets_apply(const struct secrets *secrets, const struct secret_query *query,
                                   struct buffer *names, struct outgoing_head *head)
{
    struct secret_search search = {.secrets = secrets, .query = query};
    buffer_free(names);
    for (size_t i = 0; i < secrets->count; i++)
        search.result.exclusive |= secret_is_exclusive_at(&secrets->all[i].secret, query->to);
    search_target(&search, head);
    for (size_t i = 0; i < query->request->field_count && !search.result.detail; i++)
        search_field(&search, i, head);
    secrets_add_names(secrets, search.used, names);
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
