#include "proxy/sandbox/layers.h"

#include <stdio.h>
#include <stdlib.h>

struct layer {
    struct digest digest;
    struct policy *policy;
    size_t users;
};

static struct layer *layer_map(struct hashmap *cache, const char *hash, int image,
                               struct error *error)
{
    struct layer *layer;
    struct policy *policy = policy_map(image, error);
    if (!policy)
        return NULL;
    if ((layer = malloc(sizeof *layer))) {
        *layer = (struct layer){.policy = policy};
        (void)snprintf(layer->digest.hex, sizeof layer->digest.hex, "%s", hash ? hash : "");
        if (hashmap_put(cache, text_of(layer->digest.hex), layer))
            return layer;
    }
    free(layer);
    policy_release(policy);
    error_memory(error);
    return NULL;
}

static bool layers_add(struct layers *layers, size_t index, struct layer *layer,
                       struct error *error)
{
    layer->users++;
    layers->held[index] = layer;
    struct policy *below = layers->policy;
    layers->policy =
        below ? policy_layer(below, layer->policy, error) : policy_retain(layer->policy);
    policy_release(below);
    return layers->policy != NULL;
}

bool layers_load(struct layers *layers, struct hashmap *cache, const json_t *hashes,
                 const int *blobs, size_t count, struct error *error)
{
    if (count == 0 || count > POLICY_LAYERS_MAX || count != json_array_size(hashes))
        return error_set(error, "the policy's layers are malformed");
    for (size_t i = 0; i < count; i++) {
        const char *hash = json_string_value(json_array_get(hashes, i));
        struct layer *layer = hashmap_get(cache, text_of(hash));
        if (!layer)
            layer = layer_map(cache, hash, blobs[i], error);
        if (!layer || !layers_add(layers, i, layer, error)) {
            layers_release(layers, cache);
            return false;
        }
    }
    return true;
}

void layers_release(struct layers *layers, struct hashmap *cache)
{
    policy_release(layers->policy);
    for (size_t i = 0; i < POLICY_LAYERS_MAX; i++) {
        struct layer *layer = layers->held[i];
        if (!layer || --layer->users)
            continue;
        hashmap_remove(cache, text_of(layer->digest.hex));
        policy_release(layer->policy);
        free(layer);
    }
    *layers = (struct layers){0};
}
