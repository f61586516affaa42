/*
 * A sandbox's policy as the supervisor holds it: a stack of layers. Layers with the same rules
 * share one compiled image, and one file in the archive, a directory that rules/stack_file.h
 * describes. The functions that read or write a file, or parse text, have a BLOCKING_SCOPE.
 */
#pragma once

#include "rules/policy.h"

#include <jansson.h>

/* Reference-counted. Only `secrets` changes, once, before the layer is used. */
struct policy_layer {
    unsigned references;
    struct policy *policy;
    struct digest digest;
    size_t size;     /* of the serialised text */
    json_t *sources; /* where to read it again, or NULL */
    json_t *secrets; /* {NAME: VALUE} */
};

/* Retains both. `sources` may be NULL. */
MUST_USE struct policy_layer *policy_layer_new(struct policy *policy, json_t *sources,
                                               struct error *error);
MUST_USE struct policy_layer *policy_layer_from_sources(json_t *sources, struct error *error);
/*
 * Fails if one of the sources' files can be read only once, like a pipe, or could block the reader.
 */
MUST_USE bool sources_check_lasting(const json_t *sources, struct error *error);
/* Reads its secrets from this process's environment and files, but for those in `given`. */
MUST_USE bool policy_layer_read_secrets(struct policy_layer *layer, const json_t *given,
                                        struct error *error);
/* All four take NULL. policy_layer_release also serves CLEANUP, and sets *layer to NULL. */
struct policy_layer *policy_layer_retain(struct policy_layer *layer);
void policy_layer_release(struct policy_layer **layer);
void policy_layer_replace(struct policy_layer **place, struct policy_layer *layer);
bool policy_layer_same_rules(const struct policy_layer *a, const struct policy_layer *b);

/*
 * From {policy: TEXT, sources?, secrets}, as the control API takes it. Without `policy` it reads
 * the sources, and with neither it allows nothing. A secret that has no value there keeps the one
 * it has in `earlier`, which may be NULL.
 */
MUST_USE struct policy_layer *
policy_layer_import(const json_t *object, const struct policy_layer *earlier, struct error *error);
/* Stores the rules in the archive, and returns {policy_sha256, sources?, secrets} for saved state.
 */
MUST_USE json_t *policy_layer_save(const struct policy_layer *layer, const char *archive,
                                   struct error *error);
/*
 * The reverse of policy_layer_save. Also accepts the format of policy_layer_import, which older
 * daemons saved.
 */
MUST_USE struct policy_layer *policy_layer_restore(const json_t *saved, const char *archive,
                                                   struct error *error);

enum layer_index {
    LAYER_BASE, /* the daemon's, or the run's; always there */
    LAYER_OWN,
    LAYER_GRANTS,
    LAYER_COUNT,
};

struct policy_stack {
    struct policy_layer *layers[LAYER_COUNT];
    struct policy *policy;
    struct digest digest;
    /* Keep `postern prune` from removing the files of the layers and of the stack. */
    void *archive_locks[LAYER_COUNT + 1];
};

/* Makes a stack like `from`, with `layer` (or none) at `level`. On failure it is left empty. */
MUST_USE bool policy_stack_derive(struct policy_stack *stack, const struct policy_stack *from,
                                  enum layer_index level, struct policy_layer *layer,
                                  struct error *error);
/*
 * Stores the stack in `archive`, unless that is NULL. Call it once for each stack. The cost does
 * not depend on the size of a layer that is already stored.
 */
MUST_USE bool policy_stack_store(struct policy_stack *stack, const char *archive,
                                 struct error *error);
void policy_stack_free(struct policy_stack *stack);
/* Frees `to`, and leaves `from` empty. */
void policy_stack_move(struct policy_stack *to, struct policy_stack *from);
void policy_stack_swap_locks(struct policy_stack *a, struct policy_stack *b);
/* The descriptors of the compiled layers, borrowed from the stack. Returns their number. */
size_t policy_stack_fds(const struct policy_stack *stack, int fds[LAYER_COUNT]);
