/* Whole policies, from each kind of source. */
#include "base/file.h"
#include "rules/build.h"
#include "rules/preset.h"

typedef bool text_adder(struct policy_builder *builder, struct text text, struct error *error);
typedef bool file_adder(struct policy_builder *builder, struct text content, const char *path,
                        struct error *error);

static bool add_file(struct policy_builder *builder, const char *path, file_adder *add,
                     struct error *error)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(POLICY_TEXT_MAX);
    return file_read(path, &content, error) && add(builder, buffer_text(&content), path, error);
}

/* The file comes first, so that flags add to it and override it. */
static const struct source {
    const char *key;
    file_adder *add_file;
    text_adder *add_text;
} source_kinds[] = {
    {"policy", builder_yaml, NULL},   {"allow-file", builder_list, NULL},
    {"allow", NULL, builder_allow},   {"deny", NULL, builder_deny},
    {"preset", NULL, builder_preset}, {"internal", NULL, builder_internal},
    {"secret", NULL, builder_secret},
};

/* A lone value counts as a list of one. */
static const json_t *value_at(const json_t *values, size_t index)
{
    if (json_is_array(values))
        return json_array_get(values, index);
    return index == 0 ? values : NULL;
}

static bool add_source(struct policy_builder *builder, const struct source *kind,
                       const json_t *value, struct error *error)
{
    const char *string = json_string_value(value);
    if (!string)
        return error_set(error, "a policy's source '%s' must be text", kind->key);
    if (kind->add_file)
        return add_file(builder, string, kind->add_file, error);
    return kind->add_text(builder, (struct text){string, json_string_length(value)}, error) ||
           error_prefix(error, "--%s", kind->key);
}

static bool add_sources(struct policy_builder *builder, const json_t *sources, struct error *error)
{
    const json_t *audit = json_object_get(sources, "audit");
    const json_t *inspect = json_object_get(sources, "inspect");
    size_t known = (size_t)json_is_boolean(audit) + json_is_boolean(inspect);
    for (size_t i = 0; i < ARRAY_LENGTH(source_kinds); i++) {
        const json_t *values = json_object_get(sources, source_kinds[i].key);
        known += values != NULL;
        for (size_t j = 0; value_at(values, j); j++) {
            if (!add_source(builder, &source_kinds[i], value_at(values, j), error))
                return false;
        }
    }
    if (json_is_true(audit))
        builder_set_mode(builder, MODE_AUDIT);
    if (json_is_true(inspect))
        builder_set_inspect(builder, true);
    return (json_is_object(sources) && known == json_object_size(sources)) ||
           error_set(error, "a policy's sources must be an object with the flags' names as keys");
}

const char *sources_next_file(const json_t *sources, size_t *position)
{
    size_t skip = (*position)++;
    for (size_t i = 0; source_kinds[i].add_file; i++) {
        const json_t *values = json_object_get(sources, source_kinds[i].key);
        for (size_t j = 0; value_at(values, j); j++) {
            if (skip-- == 0)
                return json_string_value(value_at(values, j));
        }
    }
    return NULL;
}

static struct policy_builder *start(struct error *error)
{
    struct policy_builder *builder = builder_new();
    if (!builder)
        error_memory(error);
    return builder;
}

struct policy *policy_from_sources(const json_t *sources, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    return builder && add_sources(builder, sources, error) ? builder_finish(&builder, error) : NULL;
}

struct policy *policy_parse(struct text text, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    return builder && builder_yaml(builder, text, NULL, error) ? builder_finish(&builder, error)
                                                               : NULL;
}

struct policy *policy_from_preset(struct text preset, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    return builder && builder_preset(builder, preset, error) ? builder_finish(&builder, error)
                                                             : NULL;
}

struct policy *policy_from_rules(const char *const *rules, size_t count, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    for (size_t i = 0; builder && i < count; i++) {
        if (!builder_allow(builder, text_of(rules[i]), error))
            return NULL;
    }
    return builder ? builder_finish(&builder, error) : NULL;
}
