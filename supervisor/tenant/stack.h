/* A sandbox's policy as the supervisor holds it: shared layers, and what they come to together. */
#pragma once

#include "rules/policy.h"

#include <jansson.h>

/* Counted. Only `secrets` changes, once, before the layer is used. */
struct layer {
    unsigned references;
    struct policy *policy;
    struct digest digest;
    int blob; /* the serialised text */
    size_t size;
    json_t *sources; /* where to read it again, or NULL */
    json_t *secrets; /* {NAME: VALUE} */
};

/* Retains both. `sources` may be NULL. */
MUST_USE struct layer *layer_new(struct policy *policy, json_t *sources, struct error *error);
MUST_USE struct layer *layer_from_sources(json_t *sources, struct error *error);
/* Reads the values of its secrets from this process's environment and files. */
MUST_USE bool layer_read_secrets(struct layer *layer, struct error *error);
/* All four take NULL. layer_release also serves CLEANUP, and sets *layer to NULL. */
struct layer *layer_retain(struct layer *layer);
void layer_release(struct layer **layer);
void layer_replace(struct layer **place, struct layer *layer);
bool layer_same_rules(const struct layer *a, const struct layer *b);

/* {policy: TEXT, sources?, secrets}, as the control API takes it and the state keeps it. */
MUST_USE json_t *layer_export(const struct layer *layer, struct error *error);
/*
 * The reverse. Without `policy` it reads the sources, and with neither it allows nothing. A secret
 * that has no value there keeps the one it has in `earlier`, which may be NULL.
 */
MUST_USE struct layer *layer_import(const json_t *object, const struct layer *earlier,
                                    struct error *error);

enum level {
    LEVEL_BASE, /* the daemon's, or the run's; always there */
    LEVEL_OWN,
    LEVEL_GRANTS,
    LEVEL_COUNT,
};

struct stack {
    struct layer *layers[LEVEL_COUNT];
    struct policy *policy;
    struct digest digest;
};

/*
 * Makes a stack like `from`, with `layer` (or none) at `level`. Keeps its text in the folder
 * `archive`, under its hash, unless that is NULL. On failure `stack` is left empty.
 */
MUST_USE bool stack_derive(struct stack *stack, const struct stack *from, enum level level,
                           struct layer *layer, const char *archive, struct error *error);
void stack_free(struct stack *stack);
/* {NAME: VALUE} over all layers, or NULL for want of memory. */
MUST_USE json_t *stack_secrets(const struct stack *stack);
