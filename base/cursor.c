#include "base/cursor.h"

struct cursor cursor_over(struct text bytes)
{
    return (struct cursor){bytes};
}

size_t cursor_left(const struct cursor *cursor)
{
    return cursor->rest.length;
}

bool cursor_bytes(struct cursor *cursor, size_t count, struct text *bytes)
{
    if (count > cursor->rest.length)
        return false;
    *bytes = text_head(cursor->rest, count);
    cursor->rest = text_skip(cursor->rest, count);
    return true;
}

bool cursor_skip(struct cursor *cursor, size_t count)
{
    struct text skipped;
    return cursor_bytes(cursor, count, &skipped);
}

static bool cursor_number(struct cursor *cursor, size_t width, uint32_t *value)
{
    struct text bytes;
    if (!cursor_bytes(cursor, width, &bytes))
        return false;
    *value = 0;
    for (size_t i = 0; i < bytes.length; i++)
        *value = *value << 8 | (uint8_t)bytes.data[i];
    return true;
}

bool cursor_u8(struct cursor *cursor, uint8_t *value)
{
    uint32_t wide;
    if (!cursor_number(cursor, 1, &wide))
        return false;
    *value = (uint8_t)wide;
    return true;
}

bool cursor_u16(struct cursor *cursor, uint16_t *value)
{
    uint32_t wide;
    if (!cursor_number(cursor, 2, &wide))
        return false;
    *value = (uint16_t)wide;
    return true;
}

bool cursor_u32(struct cursor *cursor, uint32_t *value)
{
    return cursor_number(cursor, 4, value);
}

bool cursor_vector(struct cursor *cursor, size_t width, struct cursor *field)
{
    struct cursor ahead = *cursor;
    uint32_t length;
    struct text bytes;
    if (!cursor_number(&ahead, width, &length) || !cursor_bytes(&ahead, length, &bytes))
        return false;
    *cursor = ahead;
    field->rest = bytes;
    return true;
}

bool cursor_until(struct cursor *cursor, char delimiter, struct text *bytes)
{
    size_t at = text_find(cursor->rest, delimiter);
    return at < cursor->rest.length && cursor_bytes(cursor, at, bytes) && cursor_skip(cursor, 1);
}
