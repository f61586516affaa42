/* A sandbox's policy as the supervisor holds it: shared layers, and what they come to together. */
#pragma once

#include "rules/policy.h"

#include <jansson.h>

/* One layer with its text and origin. Counted. Only `secrets` changes, once, before the layer is
 * used. */
struct sheet {
    unsigned references;
    struct policy *policy;
    struct digest digest;
    int blob; /* the serialised text */
    size_t size;
    json_t *sources; /* where to read it again, or NULL */
    json_t *secrets; /* {NAME: VALUE} */
};

/* Retains both. `sources` may be NULL. */
MUST_USE struct sheet *sheet_new(struct policy *policy, json_t *sources, struct error *error);
MUST_USE struct sheet *sheet_from_sources(json_t *sources, struct error *error);
/* Fails if a file of theirs could only be read once, like a pipe, or might keep us waiting. */
MUST_USE bool sources_check_lasting(const json_t *sources, struct error *error);
/* Reads the values of its secrets from this process's environment and files. */
MUST_USE bool sheet_read_secrets(struct sheet *layer, struct error *error);
/* All four take NULL. sheet_release also serves CLEANUP, and sets *layer to NULL. */
struct sheet *sheet_retain(struct sheet *layer);
void sheet_release(struct sheet **layer);
void sheet_replace(struct sheet **place, struct sheet *layer);
bool sheet_same_rules(const struct sheet *a, const struct sheet *b);

/* {policy: TEXT, sources?, secrets}, as the control API takes it and the state keeps it. */
MUST_USE json_t *sheet_export(const struct sheet *layer, struct error *error);
/*
 * The reverse. Without `policy` it reads the sources, and with neither it allows nothing. A secret
 * that has no value there keeps the one it has in `earlier`, which may be NULL.
 */
MUST_USE struct sheet *sheet_import(const json_t *object, const struct sheet *earlier,
                                    struct error *error);

enum level {
    LEVEL_BASE, /* the daemon's, or the run's; always there */
    LEVEL_OWN,
    LEVEL_GRANTS,
    LEVEL_COUNT,
};

struct stack {
    struct sheet *layers[LEVEL_COUNT];
    struct policy *policy;
    struct digest digest;
};

/*
 * Makes a stack like `from`, with `layer` (or none) at `level`. Keeps its text in the folder
 * `archive`, under its hash, unless that is NULL. On failure `stack` is left empty.
 */
MUST_USE bool stack_derive(struct stack *stack, const struct stack *from, enum level level,
                           struct sheet *layer, const char *archive, struct error *error);
void stack_free(struct stack *stack);
/* Frees `to`, and leaves `from` empty. */
void stack_move(struct stack *to, struct stack *from);
/* {NAME: VALUE} over all layers, or NULL for want of memory. */
MUST_USE json_t *stack_secrets(const struct stack *stack);
