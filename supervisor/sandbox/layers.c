#include "supervisor/sandbox/layers.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "base/hashmap.h"
#include "rules/load.h"
#include "rules/stack_file.h"
#include "supervisor/host/secrets.h"
#include "supervisor/job_queue.h"
#include "supervisor/json_util.h"
#include "supervisor/path.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The canonical text of a layer that adds nothing to a stack. */
#define EMPTY_LAYER "version: 1\n"

/* The compiled rules that all layers with the same canonical text share. */
struct shared_rules {
    struct digest digest;
    struct policy *policy;
    size_t size, users;
};

static struct hashmap shared_by_hash;

static bool serialize(const struct policy *policy, struct buffer *text, struct error *error)
{
    policy_serialize(policy, text);
    return !text->failed || error_set(error,
                                      "the policy takes more than the limit of %u bytes, or "
                                      "memory ran out; use fewer rules",
                                      POLICY_TEXT_MAX);
}

static void shared_release(struct shared_rules *shared)
{
    if (--shared->users > 0)
        return;
    hashmap_remove(&shared_by_hash, text_of(shared->digest.hex));
    policy_release(shared->policy);
    free(shared);
}

static struct policy_layer *layer_sharing(struct shared_rules *shared, json_t *sources,
                                          struct error *error)
{
    shared->users++;
    struct policy_layer *layer = malloc(sizeof *layer);
    if (!layer) {
        shared_release(shared);
        error_memory(error);
        return NULL;
    }
    *layer = (struct policy_layer){
        .references = 1,
        .policy = shared->policy,
        .digest = shared->digest,
        .size = shared->size,
        .sources = json_incref(sources),
    };
    return layer;
}

/* Fills in the digest and the size of the canonical text. */
static bool measure(struct shared_rules *rules, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (!rules->policy || !serialize(rules->policy, &text, error))
        return false;
    rules->digest = digest_of(buffer_text(&text));
    rules->size = buffer_length(&text);
    return true;
}

static struct policy_layer *layer_of(const struct shared_rules *rules, json_t *sources,
                                     struct error *error)
{
    struct shared_rules *shared = hashmap_get(&shared_by_hash, text_of(rules->digest.hex));
    if (shared)
        return layer_sharing(shared, sources, error);
    if ((shared = malloc(sizeof *shared))) {
        *shared = *rules;
        if (hashmap_put(&shared_by_hash, text_of(shared->digest.hex), shared)) {
            policy_retain(shared->policy);
            return layer_sharing(shared, sources, error);
        }
    }
    free(shared);
    error_memory(error);
    return NULL;
}

struct policy_layer *policy_layer_new(struct policy *policy, json_t *sources, struct error *error)
{
    struct shared_rules rules = {.policy = policy};
    return measure(&rules, error) ? layer_of(&rules, sources, error) : NULL;
}

/* Compiles `text`, or if that is NULL the sources. */
static struct policy_layer *compile(const struct text *text, json_t *sources, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = NULL;
    struct shared_rules rules = {0};
    {
        BLOCKING_SCOPE;
        policy = text ? policy_parse(*text, error) : policy_from_sources(sources, error);
        rules.policy = policy;
        if (!measure(&rules, error))
            return NULL;
    }
    return layer_of(&rules, sources, error);
}

static struct digest digest_of_large(struct text text)
{
    BLOCKING_SCOPE;
    return digest_of(text);
}

/* If another layer has the same canonical text, its compiled rules are reused. */
static struct policy_layer *layer_from_text(struct text text, json_t *sources, struct error *error)
{
    struct digest digest = digest_of_large(text);
    struct shared_rules *shared = hashmap_get(&shared_by_hash, text_of(digest.hex));
    return shared ? layer_sharing(shared, sources, error) : compile(&text, sources, error);
}

struct policy_layer *policy_layer_from_sources(json_t *sources, struct error *error)
{
    return compile(NULL, sources, error);
}

bool sources_check_lasting(const json_t *sources, struct error *error)
{
    BLOCKING_SCOPE;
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

bool policy_layer_read_secrets(struct policy_layer *layer, const json_t *given, struct error *error)
{
    BLOCKING_SCOPE;
    json_replace(&layer->secrets, secrets_read(layer->policy, given, false, error));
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
        shared_release(hashmap_get(&shared_by_hash, text_of((*layer)->digest.hex)));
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

/* Takes the layer, which may be NULL, and gives it the values of its secrets. */
static struct policy_layer *with_secrets(struct policy_layer *layer, const json_t *object,
                                         const struct policy_layer *earlier, struct error *error)
{
    if (!layer)
        return NULL;
    layer->secrets = secrets_choose(layer->policy, json_object_get(object, "secrets"),
                                    earlier ? earlier->secrets : NULL, error);
    if (!layer->secrets)
        policy_layer_release(&layer);
    return layer;
}

struct policy_layer *policy_layer_import(const json_t *object, const struct policy_layer *earlier,
                                         struct error *error)
{
    const char *text = json_member_string(object, "policy");
    json_t *sources = json_object_get(object, "sources");
    if (text || !sources)
        return with_secrets(layer_from_text(text_of(text), sources, error), object, earlier, error);
    return sources_check_lasting(sources, error)
               ? with_secrets(policy_layer_from_sources(sources, error), object, earlier, error)
               : NULL;
}

/* The only function that writes to the archive. */
static bool archive_write(const char *archive, const struct path *path, struct text content,
                          struct error *error)
{
    return dir_make(archive, 0700, error) && file_replace(path->text, content, 0600, false, error);
}

/*
 * Makes sure that the archive has the file of this hash, and sets *lock as state_lock_file does.
 * The content is the layer's canonical text, or `text` if there is no layer.
 */
static bool archive_keep(const char *archive, const struct digest *digest,
                         const struct policy_layer *layer, struct text text, void **lock,
                         struct error *error)
{
    struct path path;
    struct stat status;
    if (!path_format(&path, error, "%s/%s.yaml", archive, digest->hex))
        return false;
    /* Files are not synced, so a crash of the machine can leave one short. */
    if (stat(path.text, &status) == 0 &&
        (size_t)status.st_size == (layer ? layer->size : text.length) &&
        (*lock = state_lock_file(path.text)))
        return true;
    CLEANUP(buffer_free) struct buffer canonical = BUFFER(POLICY_TEXT_MAX);
    if ((layer && !serialize(layer->policy, &canonical, error)) ||
        !archive_write(archive, &path, layer ? buffer_text(&canonical) : text, error))
        return false;
    *lock = state_lock_file(path.text);
    return true;
}

json_t *policy_layer_save(const struct policy_layer *layer, const char *archive,
                          struct error *error)
{
    BLOCKING_SCOPE;
    void *lock = NULL;
    if (!archive_keep(archive, &layer->digest, layer, (struct text){0}, &lock, error))
        return NULL;
    state_unlock_file(lock);
    json_t *saved = json_pack("{ss sO* sO*}", "policy_sha256", layer->digest.hex, "sources",
                              layer->sources, "secrets", layer->secrets);
    if (!saved)
        error_memory(error);
    return saved;
}

struct policy_layer *policy_layer_restore(const json_t *saved, const char *archive,
                                          struct error *error)
{
    if (json_object_get(saved, "policy")) /* version 1 of the saved state */
        return policy_layer_import(saved, NULL, error);
    const char *hash = json_member_string(saved, "policy_sha256");
    json_t *sources = json_object_get(saved, "sources");
    struct shared_rules *shared = hashmap_get(&shared_by_hash, text_of(hash));
    if (shared)
        return with_secrets(layer_sharing(shared, sources, error), saved, NULL, error);
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    return stack_file_read_layer(text_of(archive), hash, &text, error)
               ? with_secrets(layer_from_text(buffer_text(&text), sources, error), saved, NULL,
                              error)
               : NULL;
}

static bool stack_compose(struct policy_stack *stack, struct error *error)
{
    stack->policy = policy_retain(stack->layers[LAYER_BASE]->policy);
    for (size_t i = LAYER_BASE + 1; i < LAYER_COUNT && stack->policy; i++) {
        if (!stack->layers[i])
            continue;
        struct policy *layered = policy_layer(stack->policy, stack->layers[i]->policy, error);
        policy_release(stack->policy);
        stack->policy = layered;
    }
    return stack->policy != NULL;
}

/* Does this layer count towards the stack's hash? An empty one does only if all are empty. */
static bool is_listed(const struct policy_stack *stack, enum layer_index level)
{
    bool all_empty = true;
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        if (!stack->layers[i] || stack->layers[i]->size == strlen(EMPTY_LAYER))
            continue;
        if (i == level)
            return true;
        all_empty = false;
    }
    return all_empty && level == LAYER_BASE;
}

static struct stack_file list_layers(const struct policy_stack *stack)
{
    struct stack_file file = {0};
    for (enum layer_index i = 0; i < LAYER_COUNT; i++)
        if (is_listed(stack, i))
            file.layers[file.count++] = stack->layers[i]->digest;
    return file;
}

/* With one layer listed, the stack's hash is that layer's. */
static bool stack_set_digest(struct policy_stack *stack, struct error *error)
{
    struct stack_file file = list_layers(stack);
    CLEANUP(buffer_free) struct buffer text = BUFFER(STACK_FILE_SIZE_MAX);
    stack_file_format(&file, &text);
    stack->digest = file.count == 1 ? file.layers[0] : digest_of(buffer_text(&text));
    return !text.failed || error_memory(error);
}

bool policy_stack_derive(struct policy_stack *stack, const struct policy_stack *from,
                         enum layer_index level, struct policy_layer *layer, struct error *error)
{
    *stack = (struct policy_stack){0};
    for (size_t i = 0; i < LAYER_COUNT; i++)
        stack->layers[i] = policy_layer_retain(i == level ? layer : from->layers[i]);
    if (stack_compose(stack, error) && stack_set_digest(stack, error))
        return true;
    policy_stack_free(stack);
    return false;
}

bool policy_stack_store(struct policy_stack *stack, const char *archive, struct error *error)
{
    if (!archive)
        return true;
    BLOCKING_SCOPE;
    for (enum layer_index i = 0; i < LAYER_COUNT; i++)
        if (is_listed(stack, i) &&
            !archive_keep(archive, &stack->layers[i]->digest, stack->layers[i], (struct text){0},
                          &stack->archive_locks[i], error))
            return false;
    struct stack_file file = list_layers(stack);
    if (file.count == 1)
        return true;
    CLEANUP(buffer_free) struct buffer text = BUFFER(STACK_FILE_SIZE_MAX);
    stack_file_format(&file, &text);
    return text.failed ? error_memory(error)
                       : archive_keep(archive, &stack->digest, NULL, buffer_text(&text),
                                      &stack->archive_locks[LAYER_COUNT], error);
}

void policy_stack_free(struct policy_stack *stack)
{
    for (size_t i = 0; i < LAYER_COUNT; i++)
        policy_layer_release(&stack->layers[i]);
    policy_release(stack->policy);
    for (size_t i = 0; i < ARRAY_LENGTH(stack->archive_locks); i++)
        state_unlock_file(stack->archive_locks[i]);
    *stack = (struct policy_stack){0};
}

void policy_stack_move(struct policy_stack *to, struct policy_stack *from)
{
    policy_stack_free(to);
    *to = *from;
    *from = (struct policy_stack){0};
}

void policy_stack_swap_locks(struct policy_stack *a, struct policy_stack *b)
{
    for (size_t i = 0; i < ARRAY_LENGTH(a->archive_locks); i++) {
        void *lock = a->archive_locks[i];
        a->archive_locks[i] = b->archive_locks[i];
        b->archive_locks[i] = lock;
    }
}

size_t policy_stack_fds(const struct policy_stack *stack, int fds[LAYER_COUNT])
{
    size_t count = 0;
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (stack->layers[i])
            fds[count++] = policy_fd(stack->layers[i]->policy);
    return count;
}
