/* What a policy is made of. For this folder only. */
#pragma once

#include "rules/options.h"
#include "rules/policy.h"
#include "rules/rule_set.h"
#include "rules/secret.h"

enum rule_list {
    LIST_ALLOW,
    LIST_DENY,
    LIST_INTERNAL,
    LIST_COUNT,
};

/* Its strings belong to the layer. */
struct layer_secret {
    const char *name;
    enum secret_source source;
    const char *location;
    const char *headers[SECRET_HEADERS_MAX + 1]; /* sorted; none means the defaults */
    bool exclusive;
    struct rule_set to;
};

/* One policy file with its flags. Changed only while it is built. */
struct layer {
    size_t references;
    struct settings settings;
    struct rule_set lists[LIST_COUNT];
    struct layer_secret *secrets;
    size_t secret_count;
    bool needs_ca;
    struct kept_string *strings;
};

struct policy {
    size_t references;
    struct settings settings; /* of all layers together */
    size_t layer_count;
    size_t opening_count; /* how many layers may open internal addresses: none above a locked one */
    struct layer *layers[POLICY_LAYERS_MAX];
    const struct rule_set *lists[LIST_COUNT][POLICY_LAYERS_MAX];
};

/* A NUL-terminated copy that lasts as the layer does, or NULL. */
MUST_USE char *layer_keep(struct layer *layer, struct text text, struct error *error);
/* Takes NULL too. */
void layer_release(struct layer *layer);
/* Indexes a finished layer and makes a policy that holds a reference to it. */
MUST_USE struct policy *policy_from_layer(struct layer *layer, struct error *error);
/* The definition behind policy_secret. */
const struct layer_secret *policy_layer_secret(const struct policy *policy, size_t index,
                                               unsigned *layer);
