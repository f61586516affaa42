/* Finishing a layer: its indexes and header are added to the image, which is then sealed. */
#include "base/file.h"
#include "rules/addr_class.h"
#include "rules/builder.h"

#include <stdlib.h>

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
    if (image->failed)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct secret_draft *draft = &builder->secrets[i];
        uint32_t to = rule_set_compile(image, &draft->to);
        if (image->failed)
            return false;
        struct layer_secret *secret = (struct layer_secret *)image_at(image, array) + i;
        *secret = (struct layer_secret){.source = draft->source,
                                        .exclusive = draft->exclusive,
                                        .exclusive_is_set = draft->exclusive_is_set};
        image_link(&secret->name, image_at(image, draft->name));
        image_link(&secret->location, image_at(image, draft->location));
        image_link(&secret->to, image_at(image, to));
        if (draft->prefix)
            image_link(&secret->prefix, image_at(image, draft->prefix));
        if (draft->query)
            image_link(&secret->query, image_at(image, draft->query));
        secret->skips_scrub = draft->skips_scrub;
        for (size_t j = 0; draft->headers[j]; j++)
            image_link(&secret->headers[j], image_at(image, draft->headers[j]));
    }
    struct layer_image *header = image_at(image, 0);
    image_link(&header->secrets, image_at(image, array));
    header->secret_count = (uint32_t)count;
    header->needs_ca |= count > 0;
    return true;
}

static bool compile_list(struct policy_builder *builder, enum rule_list list)
{
    uint32_t offset = rule_set_compile(&builder->image, &builder->lists[list]);
    if (builder->image.failed)
        return false;
    struct layer_image *header = image_at(&builder->image, 0);
    const struct rule_set *set = image_at(&builder->image, offset);
    image_link(&header->lists[list], set);
    for (uint32_t i = 0; list != LIST_QUIET && i < set->count; i++) {
        const struct rule *rule = rule_set_at(set, i);
        bool opens = list == LIST_INTERNAL || (list == LIST_ALLOW && rule->kind == HOST_RANGE &&
                                               range_classify(&rule->range) == ADDRESS_INTERNAL);
        if (opens && !header->internal_allow)
            image_link(&header->internal_allow, rule);
        header->needs_ca |= rule_is_l7(rule);
        header->apis |= rule->api != API_NONE ? 1U << rule->api : 0;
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

static bool compile_run_values(struct policy_builder *builder, struct error *error)
{
    for (size_t i = 0; i < RUN_KEY_COUNT; i++) {
        if (!builder->run_counts[i])
            continue;
        uint32_t values = builder_keep(builder, buffer_text(&builder->run_values[i]), error);
        if (!values)
            return false;
        struct layer_image *header = image_at(&builder->image, 0);
        image_link(&header->run_values[i], image_at(&builder->image, values));
    }
    return true;
}

/*
 * Drops each optional secret whose variable is unset or empty. If that leaves none of those that
 * were declared optional, the login rules become allow rules.
 */
static void choose_credentials(struct policy_builder *builder)
{
    bool has_credential = false;
    size_t kept = 0;
    for (size_t i = 0; i < builder->secret_count; i++) {
        struct secret_draft *secret = &builder->secrets[i];
        if (!builder->keeps_optional && secret->optional && !secret->required &&
            secret->source == SECRET_FROM_ENVIRONMENT &&
            !text_of(getenv(image_at(&builder->image, secret->location))).length) {
            buffer_free(&secret->to);
            continue;
        }
        has_credential |= secret->optional;
        builder->secrets[kept++] = *secret;
    }
    builder->secret_count = kept;
    if (!has_credential || builder->keeps_optional)
        buffer_add(&builder->lists[LIST_ALLOW], buffer_text(&builder->login));
    builder->image.failed |= builder->lists[LIST_ALLOW].failed;
}

void builder_keep_optional(struct policy_builder *builder)
{
    builder->keeps_optional = true;
}

/* Returns the sealed image, or -1. */
static int compile(struct policy_builder *builder, struct error *error)
{
    struct buffer *image = &builder->image;
    choose_credentials(builder);
    if (!compile_list(builder, LIST_ALLOW) || !compile_list(builder, LIST_DENY) ||
        !compile_list(builder, LIST_INTERNAL) || !compile_list(builder, LIST_QUIET) ||
        !compile_list(builder, LIST_ASK) || !compile_secrets(builder) || !compile_ports(image) ||
        !compile_run_values(builder, error)) {
        error_memory(error);
        return -1;
    }
    struct layer_image *header = image_at(image, 0);
    memcpy(header->magic, LAYER_MAGIC, sizeof LAYER_MAGIC);
    header->size = (uint32_t)buffer_length(image);
    header->header_size = sizeof *header;
    header->rule_size = sizeof(struct rule);
    header->options = builder->options;
    header->has_optional_secrets = builder->has_optional_secrets;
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
