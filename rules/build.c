#include "rules/builder.h"

#include "base/file.h"
#include "rules/addr_class.h"

#include <stdlib.h>
#include <string.h>

/* What surrounds a rule in the serialised text, and all that is not a rule, at most. */
#define RULE_FRAME_SIZE 24
#define OTHER_TEXT_SIZE (2U * 1024 * 1024)

struct policy_builder *builder_new(void)
{
    struct policy_builder *builder = calloc(1, sizeof *builder);
    if (!builder)
        return NULL;
    builder->image = BUFFER(IMAGE_SIZE_MAX);
    for (size_t i = 0; i < LIST_COUNT; i++)
        builder->lists[i] = BUFFER(IMAGE_SIZE_MAX);
    image_extend(&builder->image, sizeof(struct layer_image));
    return builder;
}

void builder_free(struct policy_builder **builder)
{
    if (!*builder)
        return;
    buffer_free(&(*builder)->image);
    for (size_t i = 0; i < LIST_COUNT; i++)
        buffer_free(&(*builder)->lists[i]);
    for (size_t i = 0; i < (*builder)->secret_count; i++)
        buffer_free(&(*builder)->secrets[i].to);
    free(*builder);
    *builder = NULL;
}

static int secret_order(const void *a, const void *b, void *image)
{
    return strcmp(image_at(image, ((const struct secret_draft *)a)->name),
                  image_at(image, ((const struct secret_draft *)b)->name));
}

static bool compile_secrets(struct policy_builder *builder)
{
    struct buffer *image = &builder->image;
    size_t count = builder->secret_count;
    qsort_r(builder->secrets, count, sizeof builder->secrets[0], secret_order, image);
    uint32_t array = image_extend(image, count * sizeof(struct layer_secret));
    for (size_t i = 0; i < count; i++) {
        struct secret_draft *draft = &builder->secrets[i];
        uint32_t to = rule_set_compile(image, &draft->to);
        if (image->failed)
            return false;
        struct layer_secret *secret = (struct layer_secret *)image_at(image, array) + i;
        *secret = (struct layer_secret){.source = draft->source, .exclusive = draft->exclusive};
        image_link(&secret->name, image_at(image, draft->name));
        image_link(&secret->location, image_at(image, draft->location));
        image_link(&secret->to, image_at(image, to));
        for (size_t j = 0; draft->headers[j]; j++)
            image_link(&secret->headers[j], image_at(image, draft->headers[j]));
    }
    struct layer_image *header = image_at(image, 0);
    image_link(&header->secrets, image_at(image, array));
    header->secret_count = (uint32_t)count;
    header->needs_ca |= count > 0;
    return !image->failed;
}

static bool compile_list(struct policy_builder *builder, enum rule_list list)
{
    uint32_t offset = rule_set_compile(&builder->image, &builder->lists[list]);
    if (builder->image.failed)
        return false;
    struct layer_image *header = image_at(&builder->image, 0);
    const struct rule_set *set = image_at(&builder->image, offset);
    image_link(&header->lists[list], set);
    for (uint32_t i = 0; i < set->count; i++) {
        const struct rule *rule = rule_set_at(set, i);
        bool opens = list == LIST_INTERNAL || (list == LIST_ALLOW && rule->kind == HOST_RANGE &&
                                               range_classify(&rule->range) == ADDRESS_INTERNAL);
        if (opens && !header->internal_allow)
            image_link(&header->internal_allow, rule);
        header->needs_ca |= rule_is_l7(rule);
    }
    return true;
}

static int port_order(const void *a, const void *b)
{
    return ((const struct port_range *)a)->first - ((const struct port_range *)b)->first;
}

/* Lists the ports of the allow rules, which are compiled already. */
static bool compile_ports(struct buffer *image)
{
    struct layer_image *header = image_at(image, 0);
    const struct rule_set *allow = image_follow(&header->lists[LIST_ALLOW]);
    CLEANUP(pointer_free) struct port_range *ranges = calloc(allow->count + 2, sizeof *ranges);
    if (!ranges)
        return false;
    size_t count = 0, kept = 0;
    for (uint32_t i = 0; i < allow->count; i++) {
        if (rule_names_ports(rule_set_at(allow, i)))
            ranges[count++] = rule_set_at(allow, i)->ports;
    }
    if (count < allow->count) {
        ranges[count++] = (struct port_range){PORT_HTTP, PORT_HTTP};
        ranges[count++] = (struct port_range){PORT_HTTPS, PORT_HTTPS};
    }
    qsort(ranges, count, sizeof *ranges, port_order);
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || ranges[i].first > ranges[kept - 1].last)
            ranges[kept++] = ranges[i];
        else if (ranges[i].last > ranges[kept - 1].last)
            ranges[kept - 1].last = ranges[i].last;
    }
    uint32_t array = image_extend(image, kept * sizeof *ranges);
    if (image->failed)
        return false;
    header = image_at(image, 0);
    image_link(&header->ports, memcpy(image_at(image, array), ranges, kept * sizeof *ranges));
    header->port_count = (uint32_t)kept;
    return true;
}

/* Returns the sealed image, or -1. */
static int compile(struct policy_builder *builder, struct error *error)
{
    struct buffer *image = &builder->image;
    if (!compile_list(builder, LIST_ALLOW) || !compile_list(builder, LIST_DENY) ||
        !compile_list(builder, LIST_INTERNAL) || !compile_secrets(builder) ||
        !compile_ports(image)) {
        error_memory(error);
        return -1;
    }
    struct layer_image *header = image_at(image, 0);
    memcpy(header->magic, LAYER_MAGIC, sizeof LAYER_MAGIC);
    header->size = (uint32_t)buffer_length(image);
    header->header_size = sizeof *header;
    header->rule_size = sizeof(struct rule);
    header->settings = builder->settings;
    return blob_make(buffer_text(image), error);
}

struct policy *builder_finish(struct policy_builder **builder, struct error *error)
{
    CLEANUP(fd_close) int fd = compile(*builder, error);
    builder_free(builder);
    struct policy *policy = fd < 0 ? NULL : policy_map(fd, error);
    if (policy)
        policy->layers[0]->fd = fd_take(&fd);
    return policy;
}

uint32_t builder_keep(struct policy_builder *builder, struct text text, struct error *error)
{
    uint32_t offset = image_extend(&builder->image, text.length + 1);
    if (builder->image.failed)
        return error_memory(error);
    memcpy(image_at(&builder->image, offset), text.data, text.length);
    return offset;
}

bool builder_set_origin(struct policy_builder *builder, struct text name, bool is_preset,
                        struct error *error)
{
    builder->origin = (struct origin){.is_preset = is_preset};
    if (name.length > 0)
        builder->origin.name = builder_keep(builder, name, error);
    return name.length == 0 || builder->origin.name;
}

/* Holds the policy to its limits. */
static bool count_rule(struct policy_builder *builder, const struct rule *rule, struct error *error)
{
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

struct rule *builder_add(struct policy_builder *builder, struct buffer *list, struct text typed,
                         const struct text *range, struct error *error)
{
    CLEANUP(pointer_free)
    struct rule *parsed = rule_parse_with(typed, range, host_parse_typed, error);
    if (!parsed || !count_rule(builder, parsed, error))
        return NULL;
    struct rule *rule = rule_set_stage(&builder->image, list, parsed);
    if (!rule) {
        error_memory(error);
        return NULL;
    }
    rule->line = builder->origin.line;
    rule->is_preset = builder->origin.is_preset;
    if (builder->origin.name)
        image_link(&rule->source, image_at(&builder->image, builder->origin.name));
    return rule;
}

bool builder_allow(struct policy_builder *builder, struct text rule, struct error *error)
{
    return builder_add(builder, &builder->lists[LIST_ALLOW], rule, NULL, error);
}

bool builder_deny(struct policy_builder *builder, struct text rule, struct error *error)
{
    return builder_add(builder, &builder->lists[LIST_DENY], rule, NULL, error);
}

bool builder_internal(struct policy_builder *builder, struct text assignment, struct error *error)
{
    if (!text_has(assignment, '='))
        return error_set(error, "the range is missing; write NAME=CIDR, as in "
                                "db.corp.example=10.1.0.0/16");
    struct text names = text_split(&assignment, '=');
    do {
        struct text range = text_split(&assignment, ',');
        if (!builder_add(builder, &builder->lists[LIST_INTERNAL], names, &range, error))
            return false;
    } while (assignment.length > 0);
    return true;
}

void builder_set_mode(struct policy_builder *builder, enum policy_mode mode)
{
    settings_set(&builder->settings, SETTING_MODE, mode);
}

void builder_set_inspect(struct policy_builder *builder, bool inspect)
{
    settings_set(&builder->settings, SETTING_INSPECT, inspect);
}
