#include "rules/charset.h"

#include "base/cursor.h"
#include "base/utf8.h"

#define HIGH_SURROGATE 0xd800U
#define LOW_SURROGATE 0xdc00U

static bool utf16_take(struct cursor *cursor, bool little_endian, uint32_t *unit)
{
    uint16_t value;
    if (!cursor_u16(cursor, &value))
        return false;
    *unit = little_endian ? __builtin_bswap16(value) : value;
    return true;
}

static bool utf16_convert(struct text content, bool little_endian, struct buffer *out)
{
    struct cursor cursor = cursor_over(content);
    for (uint32_t unit, low; utf16_take(&cursor, little_endian, &unit);) {
        if (character_is_surrogate(unit)) {
            if (unit >= LOW_SURROGATE || !utf16_take(&cursor, little_endian, &low) ||
                (low & ~0x3ffU) != LOW_SURROGATE)
                return false;
            unit = 0x10000 + ((unit - HIGH_SURROGATE) << 10 | (low - LOW_SURROGATE));
        }
        if (unit == 0)
            return false;
        if (unit != 0xfeff)
            utf8_add(out, unit);
    }
    return cursor_left(&cursor) == 0;
}

bool charset_to_utf8(struct text content, struct buffer *out, struct error *error)
{
    /* Without a mark, UTF-16 shows in the zero byte of its first character (YAML 1.2, 5.2). */
    size_t zero = text_find(content, '\0');
    bool wide = content.length >= 2 && zero < 2;
    bool little_endian = text_starts(content, TEXT("\xff\xfe")) || (wide && zero == 1);
    if (wide || little_endian || text_starts(content, TEXT("\xfe\xff"))) {
        if (!utf16_convert(content, little_endian, out))
            return error_set(error, "this is neither UTF-8 nor UTF-16 text; save it as UTF-8");
    } else {
        buffer_add(out, text_skip(content, text_starts(content, TEXT("\xef\xbb\xbf")) ? 3 : 0));
    }
    return !out->failed || error_set(error, "as UTF-8 it does not fit in memory; make it smaller");
}

struct text line_take(struct text *rest)
{
    size_t end = 0;
    while (end < rest->length && rest->data[end] != '\n' && rest->data[end] != '\r')
        end++;
    struct text line = text_head(*rest, end);
    *rest = text_skip(*rest, end + (text_starts(text_skip(*rest, end), TEXT("\r\n")) ? 2 : 1));
    return line;
}
