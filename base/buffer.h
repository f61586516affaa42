/*
 * A queue of bytes with a size limit, its ceiling. It holds no memory until written to. A write
 * that would pass the ceiling, or finds no memory, adds nothing and sets `failed`, after which all
 * writes are ignored: compose freely, then check once.
 */
#pragma once

#include "base/text.h"

struct buffer {
    char *data;
    uint32_t start, end, ceiling;
    uint32_t capacity : 31; /* packed, because every open connection has several buffers */
    bool failed : 1;
};

/* No buffer holds more than 2 GiB, whatever its ceiling. */
#define BUFFER(most) ((struct buffer){.ceiling = (most)})

/* Releases the memory and clears `failed`; the buffer can be used again. */
void buffer_free(struct buffer *buffer);
/*
 * As buffer_free, but zeroes the memory first. Reserve the full size beforehand, because growing
 * can leave a copy behind.
 */
void buffer_wipe(struct buffer *buffer);
/* Valid until the next write or free. */
struct text buffer_text(const struct buffer *buffer);
size_t buffer_length(const struct buffer *buffer);
size_t buffer_room(const struct buffer *buffer);
/* The content with a NUL after it, valid as buffer_text is; NULL if the buffer has failed. */
const char *buffer_string(struct buffer *buffer);

void buffer_add(struct buffer *buffer, struct text bytes);
/* Appends all of `from`, and empties it. If `buffer` is empty, it takes the memory, with no copy.
 */
void buffer_move(struct buffer *buffer, struct buffer *from);
void buffer_add_byte(struct buffer *buffer, uint8_t byte);
void buffer_add_u16(struct buffer *buffer, uint16_t value); /* big-endian */
void buffer_add_u32(struct buffer *buffer, uint32_t value);
void buffer_add_decimal(struct buffer *buffer, uint64_t value);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Printable ASCII as it is, every other byte as \xNN: safe for a terminal or a comment. */
void buffer_add_printable(struct buffer *buffer, struct text bytes);
/* A JSON string with its quotes, all ASCII. Bytes that are not UTF-8 become U+FFFD. */
void buffer_add_json(struct buffer *buffer, struct text bytes);

/* Space for `count` more bytes, or NULL; buffer_commit says how many were filled in. */
MUST_USE char *buffer_reserve(struct buffer *buffer, size_t count);
void buffer_commit(struct buffer *buffer, size_t count);
/* Drops bytes from the front. The memory stays, so earlier views last until the next write. */
void buffer_consume(struct buffer *buffer, size_t count);
/* Keeps only the first `length` bytes, and clears `failed`. */
void buffer_truncate(struct buffer *buffer, size_t length);
/* Releases the memory if nothing is queued. */
void buffer_release_if_empty(struct buffer *buffer);
