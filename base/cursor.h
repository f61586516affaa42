/* A bounds-checked reader of wire bytes. A read past the end fails and consumes nothing. */
#pragma once

#include "base/text.h"

struct cursor {
    struct text rest;
};

struct cursor cursor_over(struct text bytes);
size_t cursor_left(const struct cursor *cursor);
/* Numbers are big-endian. */
MUST_USE bool cursor_u8(struct cursor *cursor, uint8_t *value);
MUST_USE bool cursor_u16(struct cursor *cursor, uint16_t *value);
MUST_USE bool cursor_u32(struct cursor *cursor, uint32_t *value);
MUST_USE bool cursor_bytes(struct cursor *cursor, size_t count, struct text *bytes);
MUST_USE bool cursor_skip(struct cursor *cursor, size_t count);
/* A field that starts with its length in `width` bytes (1 to 4), as a cursor of its own. */
MUST_USE bool cursor_vector(struct cursor *cursor, size_t width, struct cursor *field);
/* The bytes before `delimiter`, which is consumed too. Fails if it is absent. */
MUST_USE bool cursor_until(struct cursor *cursor, char delimiter, struct text *bytes);

/* A stream parser's result for the bytes so far. Zero means that they are rejected. */
enum parse_result {
    PARSE_BAD,
    PARSE_MORE,
    PARSE_DONE,
};
