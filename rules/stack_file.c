#include "rules/stack_file.h"

#include "base/file.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Logged hashes depend on every byte of these. */
#define HEADER "# Each layer is HASH.yaml in this folder.\nlayers:\n"
#define ITEM "  - "

#define HASH_LENGTH (sizeof(struct digest) - 1)

void stack_file_format(const struct stack_file *stack, struct buffer *out)
{
    buffer_add(out, TEXT(HEADER));
    for (size_t i = 0; i < stack->count; i++)
        buffer_format(out, ITEM "%s\n", stack->layers[i].hex);
}

static bool is_hash(struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (ascii_hex_value(text.data[i]) < 0)
            return false;
    }
    return text.length == HASH_LENGTH;
}

bool stack_file_parse(struct text text, struct stack_file *stack)
{
    *stack = (struct stack_file){0};
    if (!text_starts(text, TEXT(HEADER)))
        return false;
    for (text = text_skip(text, strlen(HEADER)); text.length > 0;) {
        struct text line = text_split(&text, '\n');
        struct text hash = text_skip(line, strlen(ITEM));
        if (stack->count == POLICY_LAYERS_MAX || !text_starts(line, TEXT(ITEM)) || !is_hash(hash))
            return false;
        memcpy(stack->layers[stack->count++].hex, hash.data, HASH_LENGTH);
    }
    return stack->count > 0;
}

bool stack_file_read_layer(struct text dir, const char *hash, struct buffer *content,
                           struct error *error)
{
    char path[PATH_MAX];
    if (!is_hash(text_of(hash)))
        return error_set(error, "a stored policy's name is not a SHA-256");
    if (snprintf(path, sizeof path, "%.*s/%s.yaml", TEXT_ARGUMENTS(dir), hash) >= (int)sizeof path)
        return error_set(error, "the path of the stored policy %s is too long", hash);
    return file_read(path, content, error) &&
           (strcmp(digest_of(buffer_text(content)).hex, hash) == 0 ||
            error_set(error, "%s has been changed since it was stored", path));
}
