/* A sandbox's policy, from layers that a worker parses once however many sandboxes use them. */
#pragma once

#include "base/hashmap.h"
#include "rules/policy.h"

#include <jansson.h>

/* Zeroed, it holds nothing. */
struct layers {
    struct layer *held[POLICY_LAYERS_MAX];
    struct policy *policy; /* all of them together */
};

/* `hashes` names each of the borrowed `blobs`. On failure `layers` still holds nothing. */
MUST_USE bool layers_load(struct layers *layers, struct hashmap *cache, const json_t *hashes,
                          const int *blobs, size_t count, struct error *error);
void layers_release(struct layers *layers, struct hashmap *cache);
