#include "supervisor/sandbox/layers.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "rules/load.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool serialize(const struct policy *policy, struct buffer *text, struct error *error)
{
    policy_serialize(policy, text);
    return !text->failed || error_set(error,
                                      "the policy takes more than the limit of %u bytes, or "
                                      "memory ran out; use fewer rules",
                                      POLICY_TEXT_MAX);
}

struct policy_layer *policy_layer_new(struct policy *policy, json_t *sources, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (!serialize(policy, &text, error))
        return NULL;
    struct policy_layer *layer = malloc(sizeof *layer);
    if (!layer) {
        error_memory(error);
        return NULL;
    }
    *layer = (struct policy_layer){
        .references = 1,
        .policy = policy_retain(policy),
        .digest = digest_of(buffer_text(&text)),
        .size = buffer_length(&text),
        .sources = json_incref(sources),
    };
    return layer;
}

struct policy_layer *policy_layer_from_sources(json_t *sources, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = policy_from_sources(sources, error);
    return policy ? policy_layer_new(policy, sources, error) : NULL;
}

bool sources_check_lasting(const json_t *sources, struct error *error)
{
    const char *path;
    for (size_t position = 0; (path = sources_next_file(sources, &position));) {
        struct stat status;
        bool descriptor = text_starts(text_of(path), TEXT("/dev/fd/")) ||
                          text_starts(text_of(path), TEXT("/proc/self/")) ||
                          strcmp(path, "/dev/stdin") == 0;
        if (descriptor || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
            return error_set(
                error, "%s is no regular file, so it cannot be read again; keep the policy in one",
                path);
    }
    return true;
}

bool policy_layer_read_secrets(struct policy_layer *layer, struct error *error)
{
    json_replace(&layer->secrets, secrets_read(layer->policy, false, error));
    return layer->secrets != NULL;
}

struct policy_layer *policy_layer_retain(struct policy_layer *layer)
{
    if (layer)
        layer->references++;
    return layer;
}

void policy_layer_release(struct policy_layer **layer)
{
    if (*layer && --(*layer)->references == 0) {
        policy_release((*layer)->policy);
        json_decref((*layer)->sources);
        json_decref((*layer)->secrets);
        free(*layer);
    }
    *layer = NULL;
}

void policy_layer_replace(struct policy_layer **place, struct policy_layer *layer)
{
    policy_layer_retain(layer);
    policy_layer_release(place);
    *place = layer;
}

bool policy_layer_same_rules(const struct policy_layer *a, const struct policy_layer *b)
{
    return a && b ? strcmp(a->digest.hex, b->digest.hex) == 0 : a == b;
}

json_t *policy_layer_export(const struct policy_layer *layer, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (!serialize(layer->policy, &text, error))
        return NULL;
    json_t *object = json_pack("{ss sO* sO*}", "policy", buffer_string(&text), "sources",
                               layer->sources, "secrets", layer->secrets);
    if (!object)
        error_memory(error);
    return object;
}

struct policy_layer *policy_layer_import(const json_t *object, const struct policy_layer *earlier,
                                         struct error *error)
{
    const char *text = json_member_string(object, "policy");
    json_t *sources = json_object_get(object, "sources");
    if (sources && !text && !sources_check_lasting(sources, error))
        return NULL;
    CLEANUP(policy_cleanup)
    struct policy *policy =
        sources && !text ? policy_from_sources(sources, error) : policy_parse(text_of(text), error);
    struct policy_layer *layer = policy ? policy_layer_new(policy, sources, error) : NULL;
    if (!layer)
        return NULL;
    layer->secrets = secrets_choose(policy, json_object_get(object, "secrets"),
                                    earlier ? earlier->secrets : NULL, error);
    if (!layer->secrets)
        policy_layer_release(&layer);
    return layer;
}

static bool stack_compose(struct policy_stack *stack, struct error *error)
{
    stack->policy = policy_retain(stack->layers[LEVEL_BASE]->policy);
    for (size_t i = LEVEL_BASE + 1; i < LEVEL_COUNT && stack->policy; i++) {
        if (!stack->layers[i])
            continue;
        struct policy *layered = policy_layer(stack->policy, stack->layers[i]->policy, error);
        policy_release(stack->policy);
        stack->policy = layered;
    }
    return stack->policy != NULL;
}

/* Sets the digest, and keeps the text. A lone base is not serialised again without need. */
static bool stack_seal(struct policy_stack *stack, const char *archive, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    const struct policy_layer *base = stack->layers[LEVEL_BASE];
    bool lone = stack->policy == base->policy;
    if (!lone && !serialize(stack->policy, &text, error))
        return false;
    stack->digest = lone ? base->digest : digest_of(buffer_text(&text));
    if (!archive)
        return true;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s.yaml", archive, stack->digest.hex) >= (int)sizeof path)
        return error_set(error, "the path %s is too long", archive);
    if ((stack->archive_lock = state_lock_file(path)))
        return true;
    bool stored =
        ((!lone || serialize(base->policy, &text, error)) && dir_make(archive, 0700, error) &&
         file_replace(path, buffer_text(&text), 0600, false, error));
    stack->archive_lock = state_lock_file(path);
    return stored;
}

bool policy_stack_derive(struct policy_stack *stack, const struct policy_stack *from,
                         enum layer_index level, struct policy_layer *layer, const char *archive,
                         struct error *error)
{
    *stack = (struct policy_stack){0};
    for (size_t i = 0; i < LEVEL_COUNT; i++)
        stack->layers[i] = policy_layer_retain(i == level ? layer : from->layers[i]);
    if (stack_compose(stack, error) && stack_seal(stack, archive, error))
        return true;
    policy_stack_free(stack);
    return false;
}

void policy_stack_free(struct policy_stack *stack)
{
    for (size_t i = 0; i < LEVEL_COUNT; i++)
        policy_layer_release(&stack->layers[i]);
    policy_release(stack->policy);
    stack->policy = NULL;
    state_unlock_file(stack->archive_lock);
    stack->archive_lock = NULL;
}

void policy_stack_move(struct policy_stack *to, struct policy_stack *from)
{
    policy_stack_free(to);
    *to = *from;
    *from = (struct policy_stack){0};
}

json_t *policy_stack_secrets(const struct policy_stack *stack)
{
    json_t *all = json_object();
    for (size_t i = 0; i < LEVEL_COUNT; i++) {
        const struct policy_layer *layer = stack->layers[i];
        if (layer && layer->secrets && json_object_update(all, layer->secrets) != 0)
            json_release(&all);
    }
    return all;
}
