/*
 * Policies that are stored by hash, as HASH.yaml in one directory, where HASH is the SHA-256 of the
 * file. Such a file is either a policy's canonical text or a stack file, which only lists the
 * hashes of its layers. A large layer is thus stored once, however many sandboxes use it.
 */
#pragma once

#include "rules/policy.h"

#define STACK_FILE_SIZE_MAX 512

struct stack_file {
    size_t count;
    struct digest layers[POLICY_LAYERS_MAX]; /* the lowest first */
};

void stack_file_format(const struct stack_file *stack, struct buffer *out);
/* False for any text that stack_file_format does not write. */
MUST_USE bool stack_file_parse(struct text text, struct stack_file *stack);
/* Appends the file of that hash in `dir`. Fails if its content has another hash. */
MUST_USE bool stack_file_read_layer(struct text dir, const char *hash, struct buffer *content,
                                    struct error *error);
