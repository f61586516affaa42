#include "supervisor/sandbox/grant_key.h"

#include "rules/load.h"
#include "rules/preset.h"
#include "rules/rule.h"
#include "rules/run_keys.h"
#include "supervisor/json_util.h"

#include <stdlib.h>
#include <string.h>

#define TOO_MANY_GRANTS "a sandbox can have %d grants; put rules in its policy and reload"
#define PRESET_PREFIX "--preset "
#define PUBLISH_PREFIX "--publish "

/* NULL if the key is of another kind. */
static const char *after_prefix(const char *key, const char *prefix)
{
    return text_starts(text_of(key), text_of(prefix)) ? key + strlen(prefix) : NULL;
}

bool published_parse(struct text text, struct published *published, struct error *error)
{
    return run_key_parse_publish(text, &published->host_port, &published->port) ||
           error_set(error, "--publish %.*s is not valid; write PORT or HOST_PORT:PORT",
                     TEXT_ARGUMENTS(text));
}

/* Each of these appends the key of what was typed. */
typedef bool grant_reader(struct text typed, struct buffer *key, struct error *error);

static bool read_rule(struct text typed, struct buffer *key, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *parsed = policy_from_rules(&typed.data, 1, error);
    struct rule_summary canonical;
    if (!parsed)
        return false;
    if (!policy_next_rule(parsed, &(size_t){0}, &canonical))
        return error_set(error, "the rule is empty; name a host");
    buffer_add(key, text_of(canonical.text));
    return true;
}

static bool read_preset(struct text typed, struct buffer *key, struct error *error)
{
    typed = text_trim(typed);
    CLEANUP(policy_cleanup) struct policy *parsed = policy_from_preset(typed, error);
    size_t name_length = size_min(text_find(typed, ':'), text_find(typed, '@'));
    buffer_add(key, TEXT(PRESET_PREFIX));
    for (size_t i = 0; i < typed.length; i++)
        buffer_add_byte(key,
                        (uint8_t)(i < name_length ? ascii_lower(typed.data[i]) : typed.data[i]));
    return parsed != NULL;
}

static bool read_published(struct text typed, struct buffer *key, struct error *error)
{
    struct published published = {0};
    if (!published_parse(typed, &published, error))
        return false;
    buffer_format(key, PUBLISH_PREFIX "%u:%u", published.host_port, published.port);
    return true;
}

static bool add_key(json_t *keys, grant_reader *reader, const json_t *typed, struct error *error)
{
    CLEANUP(buffer_free) struct buffer key = BUFFER(4 * RULE_LENGTH_MAX);
    if (!reader(text_of(json_string_value(typed)), &key, error))
        return false;
    return json_object_set_new(keys, buffer_string(&key), json_null()) == 0 ||
           error_set(error, "a grant is too long, or memory ran out");
}

json_t *grant_keys_read(const json_t *request, struct error *error)
{
    static const struct {
        const char *member;
        grant_reader *reader;
    } lists[] = {{"rules", read_rule}, {"presets", read_preset}, {"publish", read_published}};
    CLEANUP(json_release) json_t *keys = json_object();
    const json_t *single = json_object_get(request, "rule");
    if (single && !add_key(keys, read_rule, single, error))
        return NULL;
    for (size_t kind = 0; kind < ARRAY_LENGTH(lists); kind++) {
        const json_t *list = json_object_get(request, lists[kind].member);
        if (json_array_size(list) > GRANTS_MAX) {
            error_set(error, TOO_MANY_GRANTS, GRANTS_MAX);
            return NULL;
        }
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!add_key(keys, lists[kind].reader, json_array_get(list, i), error))
                return NULL;
    }
    if (json_object_size(keys))
        return json_incref(keys);
    error_set(error, "a grant needs a `rule`, or `rules`, `presets` or `publish`");
    return NULL;
}

json_t *grant_key_describe(const char *key)
{
    const char *preset = after_prefix(key, PRESET_PREFIX);
    const char *ports = after_prefix(key, PUBLISH_PREFIX);
    return preset  ? json_pack("{ss}", "preset", preset)
           : ports ? json_pack("{ss}", "publish", ports)
                   : json_pack("{ss}", "rule", key);
}

bool grant_key_published(const char *key, struct published *published)
{
    const char *ports = after_prefix(key, PUBLISH_PREFIX);
    struct error invalid;
    return ports && published_parse(text_of(ports), published, &invalid);
}

bool grant_keys_compile(json_t *grants, struct policy **policy, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = NULL;
    if (json_object_size(grants) > GRANTS_MAX)
        return error_set(error, TOO_MANY_GRANTS, GRANTS_MAX);
    for (void *at = json_object_iter(grants); at; at = json_object_iter_next(grants, at)) {
        const char *key = json_object_iter_key(at);
        const char *preset = after_prefix(key, PRESET_PREFIX);
        if (after_prefix(key, PUBLISH_PREFIX))
            continue;
        if (!builder && !(builder = builder_new()))
            return error_memory(error);
        if (preset ? !builder_preset(builder, text_of(preset), error)
                   : !builder_allow(builder, text_of(key), error))
            return false;
    }
    return !builder || (*policy = builder_finish(&builder, error));
}
