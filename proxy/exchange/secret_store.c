#include "proxy/exchange/secret_store.h"

#include <stdlib.h>
#include <string.h>

void secrets_free(struct secrets *secrets)
{
    if (!secrets)
        return;
    for (size_t i = 0; i < secrets->count; i++) {
        string_wipe(&secrets->all[i].value);
        free(secrets->all[i].placeholder);
    }
    scrub_patterns_free(secrets->patterns);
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

static bool add_patterns(struct secrets *secrets, unsigned index, struct text retired)
{
    const struct secret_value *each = &secrets->all[index];
    bool added = scrub_patterns_add(secrets->patterns, text_of(each->value), index);
    while (added && retired.length) {
        struct text value = text_split(&retired, '\n');
        if (text_equal(text_split(&value, '='), text_of(each->secret.name)))
            added = scrub_patterns_add(secrets->patterns, value, index);
    }
    return added;
}

struct secrets *secrets_new(const struct policy_command *values, struct text retired,
                            const struct policy *policy, const struct secrets *previous,
                            struct error *error)
{
    size_t count = policy_secret_count(policy);
    struct secrets *secrets = calloc(1, sizeof *secrets + count * sizeof secrets->all[0]);
    bool loaded = secrets != NULL;
    if (loaded && (count || (previous && previous->patterns)))
        loaded = (secrets->patterns = scrub_patterns_new()) != NULL;
    for (unsigned i = 0; loaded && i < count; i++) {
        struct secret_value *each = &secrets->all[secrets->count++];
        each->secret = policy_secret(policy, i);
        loaded =
            load_value(each, values) && (!each->secret.scrub || add_patterns(secrets, i, retired));
    }
    if (loaded) {
        secrets->serial = previous ? previous->serial + 1 : 1;
        return secrets;
    }
    secrets_free(secrets);
    error_memory(error);
    return NULL;
}

uint64_t secrets_for_host(const struct secrets *secrets, const struct destination *to)
{
    uint64_t mask = 0;
    for (size_t i = 0; i < secrets->count; i++)
        mask |= (uint64_t)secret_has_host(&secrets->all[i].secret, to) << i;
    return mask;
}

bool secret_names_have(struct text names, const char *name)
{
    while (names.length)
        if (text_equal(text_split(&names, ','), text_of(name)))
            return true;
    return false;
}

void secrets_add_names(const struct secrets *secrets, uint64_t mask, struct buffer *names)
{
    for (size_t i = 0; i < secrets->count; i++) {
        const char *name = secrets->all[i].secret.name;
        if (mask >> i & 1 && !secret_names_have(buffer_text(names), name))
            buffer_format(names, "%s%s", buffer_length(names) ? "," : "", name);
    }
}
