#include "rules/builder.h"
#include "rules/charset.h"

#include <stdlib.h>
#include <string.h>

/* What surrounds a rule in the serialised text, and all that is not a rule, at most. */
#define RULE_FRAME_SIZE 24
#define OTHER_TEXT_SIZE (2U * 1024 * 1024)

struct policy_builder *builder_new(void)
{
    struct policy_builder *builder = calloc(1, sizeof *builder);
    struct layer *layer = calloc(1, sizeof *layer);
    if (!builder || !layer) {
        free(builder);
        free(layer);
        return NULL;
    }
    layer->references = 1;
    builder->layer = layer;
    return builder;
}

void builder_free(struct policy_builder **builder)
{
    if (*builder)
        layer_release((*builder)->layer);
    free(*builder);
    *builder = NULL;
}

struct policy *builder_finish(struct policy_builder **builder, struct error *error)
{
    struct policy *policy = policy_from_layer((*builder)->layer, error);
    builder_free(builder);
    return policy;
}

bool builder_set_origin(struct policy_builder *builder, struct text name, bool is_preset,
                        struct error *error)
{
    builder->origin = (struct origin){.is_preset = is_preset};
    if (name.length > 0)
        builder->origin.name = layer_keep(builder->layer, name, error);
    return name.length == 0 || builder->origin.name;
}

bool builder_add(struct policy_builder *builder, struct rule_set *set, struct rule *rule,
                 struct error *error)
{
    if (!rule_set_add(set, rule, error))
        return false;
    rule->origin = builder->origin;
    builder->text_size += RULE_FRAME_SIZE;
    for (const char *byte = rule->text; *byte; byte++)
        builder->text_size += *byte == '"' || *byte == '\\' ? sizeof "\\u0022" - 1 : 1;
    if (++builder->rule_count > POLICY_RULES_MAX ||
        builder->text_size > POLICY_TEXT_MAX - OTHER_TEXT_SIZE)
        return error_set(error,
                         "the policy has more than %d rules, or 62 MiB of them; join some "
                         "with wildcards",
                         POLICY_RULES_MAX);
    return true;
}

bool builder_allow(struct policy_builder *builder, struct text rule, struct error *error)
{
    return builder_add(builder, &builder->layer->lists[LIST_ALLOW], rule_parse(rule, error), error);
}

bool builder_deny(struct policy_builder *builder, struct text rule, struct error *error)
{
    return builder_add(builder, &builder->layer->lists[LIST_DENY], rule_parse(rule, error), error);
}

bool builder_internal(struct policy_builder *builder, struct text assignment, struct error *error)
{
    if (!text_has(assignment, '='))
        return error_set(error, "the range is missing; write NAME=CIDR, as in "
                                "db.corp.example=10.1.0.0/16");
    struct text names = text_split(&assignment, '=');
    struct rule_set *set = &builder->layer->lists[LIST_INTERNAL];
    do {
        struct rule *entry = rule_parse_internal(names, text_split(&assignment, ','), error);
        if (!builder_add(builder, set, entry, error))
            return false;
    } while (assignment.length > 0);
    return true;
}

void builder_set_mode(struct policy_builder *builder, enum policy_mode mode)
{
    settings_set(&builder->layer->settings, SETTING_MODE, mode);
}

void builder_set_inspect(struct policy_builder *builder, bool inspect)
{
    settings_set(&builder->layer->settings, SETTING_INSPECT, inspect);
}

static size_t blank_size(struct text text)
{
    if (text_starts(text, TEXT("\xc2\xa0"))) /* a no-break space */
        return 2;
    return text_starts(text, TEXT(" ")) || text_starts(text, TEXT("\t"));
}

/* A comment starts at a # that begins the line or follows a blank. */
static struct text without_comment(struct text line)
{
    for (size_t at = 0; at < line.length; at++) {
        if (line.data[at] == '#' && (at == 0 || blank_size(text_skip(line, at - 1))))
            return text_head(line, at);
    }
    return line;
}

bool builder_list(struct policy_builder *builder, struct text content, const char *path,
                  struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (!charset_to_utf8(content, &text, error) ||
        !builder_set_origin(builder, text_of(path), false, error))
        return error_prefix(error, "%s", path);
    for (struct text rest = buffer_text(&text); rest.length > 0;) {
        struct text line = line_take(&rest);
        size_t indent = 0;
        for (size_t size; (size = blank_size(text_skip(line, indent))) > 0;)
            indent += size;
        struct text rule = without_comment(text_skip(line, indent));
        builder->origin.line++;
        if (rule.length > 0 && !builder_allow(builder, rule, error))
            return error_prefix(error, "%s:%u:%zu", path, builder->origin.line, indent + 1);
    }
    builder->origin = (struct origin){0};
    return true;
}
