/*
 * Position-independent memory. A policy is compiled into one block, its image, which holds no
 * pointers, so that each process can map it at any address. For this folder only.
 */
#pragma once

#include "base/buffer.h"

#include <string.h>

#define IMAGE_SIZE_MAX (1U << 30)
#define IMAGE_ALIGNMENT 8

/* The distance in bytes from this field to its target, or 0 for none. Never copy one. */
typedef int32_t image_ref;

static inline void *image_follow(const image_ref *ref)
{
    return *ref ? (char *)ref + *ref : NULL;
}

static inline void image_link(image_ref *ref, const void *target)
{
    *ref = target ? (image_ref)((const char *)target - (const char *)ref) : 0;
}

/*
 * Appends `size` zeroed bytes and returns their offset. Check `image->failed` before using them.
 * The image may move, so pointers into it must be made again with image_at.
 */
static inline uint32_t image_extend(struct buffer *image, size_t size)
{
    uint32_t offset = (uint32_t)buffer_length(image);
    size += -size % IMAGE_ALIGNMENT;
    char *bytes = buffer_reserve(image, size);
    if (bytes) {
        memset(bytes, 0, size);
        buffer_commit(image, size);
    }
    return offset;
}

static inline void *image_at(const struct buffer *image, uint32_t offset)
{
    INVARIANT(image->data && offset <= image->end);
    return image->data + offset;
}
