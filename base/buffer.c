#include "base/buffer.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every allocation is one byte longer than `capacity`, so a NUL always fits after the content. */
#define CAPACITY_LEAST 255

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = BUFFER(buffer->ceiling);
}

void buffer_wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->data ? buffer->data + buffer->start : "", buffer_length(buffer)};
}

static size_t buffer_most(const struct buffer *buffer)
{
    return size_min(buffer->ceiling, INT32_MAX);
}

size_t buffer_room(const struct buffer *buffer)
{
    return buffer_most(buffer) - buffer_length(buffer);
}

const char *buffer_string(struct buffer *buffer)
{
    if (buffer->failed)
        return NULL;
    if (buffer->data)
        buffer->data[buffer->end] = '\0';
    return buffer_text(buffer).data;
}

static bool buffer_make_room(struct buffer *buffer, size_t count)
{
    size_t length = buffer_length(buffer);
    if (buffer->data && buffer->start) {
        memmove(buffer->data, buffer->data + buffer->start, length);
        buffer->start = 0;
        buffer->end = (uint32_t)length;
    }
    /* A buffer over half full grows even if the bytes would fit, so that moving stays linear. */
    if (buffer->data && length + count <= (size_t)buffer->capacity &&
        (length <= (size_t)buffer->capacity / 2 || (size_t)buffer->capacity == buffer_most(buffer)))
        return true;
    size_t capacity = buffer->capacity ? (size_t)buffer->capacity * 2 : CAPACITY_LEAST;
    capacity = size_min(capacity < length + count ? length + count : capacity, buffer_most(buffer));
    char *data = realloc(buffer->data, capacity + 1);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = (uint32_t)capacity;
    return true;
}

char *buffer_reserve(struct buffer *buffer, size_t count)
{
    if (buffer->failed)
        return NULL;
    bool fits = buffer->data && count <= (size_t)buffer->capacity - buffer->end;
    if (!fits && (count > buffer_room(buffer) || !buffer_make_room(buffer, count))) {
        buffer->failed = true;
        return NULL;
    }
    return buffer->data + buffer->end;
}

void buffer_commit(struct buffer *buffer, size_t count)
{
    INVARIANT(count <= (size_t)buffer->capacity - buffer->end);
    buffer->end += (uint32_t)count;
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    INVARIANT(count <= buffer_length(buffer));
    buffer->start += (uint32_t)count;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    INVARIANT(length <= buffer_length(buffer));
    buffer->end = buffer->start + (uint32_t)length;
    buffer->failed = false;
}

void buffer_release_if_empty(struct buffer *buffer)
{
    if (buffer->data && buffer_length(buffer) == 0 && !buffer->failed)
        buffer_free(buffer);
}

void buffer_add(struct buffer *buffer, struct text bytes)
{
    char *space = bytes.length ? buffer_reserve(buffer, bytes.length) : NULL;
    if (!space)
        return;
    memcpy(space, bytes.data, bytes.length);
    buffer->end += (uint32_t)bytes.length;
}

void buffer_move(struct buffer *buffer, struct buffer *from)
{
    uint32_t ceiling = buffer->ceiling;
    buffer->failed |= from->failed;
    if (buffer->failed || buffer_length(buffer) || (size_t)from->capacity > buffer_most(buffer)) {
        buffer_add(buffer, buffer_text(from));
        buffer_free(from);
        return;
    }
    free(buffer->data);
    *buffer = *from;
    buffer->ceiling = ceiling;
    *from = BUFFER(from->ceiling);
}

void buffer_add_byte(struct buffer *buffer, uint8_t byte)
{
    buffer_add(buffer, (struct text){(const char *)&byte, 1});
}

void buffer_add_u16(struct buffer *buffer, uint16_t value)
{
    buffer_add_byte(buffer, (uint8_t)(value >> 8));
    buffer_add_byte(buffer, (uint8_t)value);
}

void buffer_add_u32(struct buffer *buffer, uint32_t value)
{
    buffer_add_u16(buffer, (uint16_t)(value >> 16));
    buffer_add_u16(buffer, (uint16_t)value);
}

void buffer_add_decimal(struct buffer *buffer, uint64_t value)
{
    char digits[20];
    size_t at = sizeof digits;
    do {
        digits[--at] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    buffer_add(buffer, (struct text){digits + at, sizeof digits - at});
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    char *space = buffer_reserve(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (!space)
        return;
    va_start(values, format);
    (void)vsnprintf(space, (size_t)length + 1, format, values);
    va_end(values);
    buffer_commit(buffer, (size_t)length);
}

/* Not by printf, as a sandbox can choose to make every byte of a record need an escape. */
static void add_escape(struct buffer *buffer, char kind, uint32_t code, size_t digits)
{
    char escape[6] = {'\\', kind};
    for (size_t i = 0; i < digits; i++)
        escape[1 + digits - i] = "0123456789abcdef"[(code >> (4 * i)) & 0xf];
    buffer_add(buffer, (struct text){escape, 2 + digits});
}

void buffer_add_printable(struct buffer *buffer, struct text bytes)
{
    while (bytes.length) {
        size_t plain = 0;
        while (plain < bytes.length && bytes.data[plain] >= ' ' && bytes.data[plain] <= '~')
            plain++;
        buffer_add(buffer, text_head(bytes, plain));
        if (plain < bytes.length)
            add_escape(buffer, 'x', (uint8_t)bytes.data[plain], 2);
        bytes = text_skip(bytes, plain + 1);
    }
}

static bool is_plain_in_json(char byte)
{
    return (uint8_t)byte >= 0x20 && (uint8_t)byte < 0x7f && byte != '"' && byte != '\\';
}

void buffer_add_json(struct buffer *buffer, struct text bytes)
{
    buffer_add_byte(buffer, '"');
    for (;;) {
        size_t plain = 0;
        while (plain < bytes.length && is_plain_in_json(bytes.data[plain]))
            plain++;
        buffer_add(buffer, text_head(bytes, plain));
        bytes = text_skip(bytes, plain);
        if (bytes.length == 0)
            break;
        uint32_t code = REPLACEMENT_CHARACTER;
        if (!utf8_take(&bytes, &code))
            bytes = text_skip(bytes, 1);
        if (code == '"' || code == '\\') {
            add_escape(buffer, (char)code, 0, 0);
        } else if (code < 0x10000) {
            add_escape(buffer, 'u', code, 4);
        } else {
            add_escape(buffer, 'u', 0xd7c0 + (code >> 10), 4);
            add_escape(buffer, 'u', 0xdc00 + (code & 0x3ff), 4);
        }
    }
    buffer_add_byte(buffer, '"');
}
