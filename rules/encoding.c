#include "rules/encoding.h"

#include "base/cursor.h"

#define HIGH_SURROGATE 0xd800U
#define LOW_SURROGATE 0xdc00U

static bool is_surrogate(uint32_t character)
{
    return (character & ~0x7ffU) == HIGH_SURROGATE;
}

bool utf8_take(struct text *rest, uint32_t *character)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    if (rest->length == 0)
        return false;
    uint8_t lead = (uint8_t)rest->data[0];
    size_t more = (size_t)(lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
    if ((lead & 0xc0) == 0x80 || lead >= 0xf8 || more >= rest->length)
        return false;
    uint32_t value = more ? lead & (0x3fU >> more) : lead;
    for (size_t i = 1; i <= more; i++) {
        if ((rest->data[i] & 0xc0) != 0x80)
            return false;
        value = value << 6 | (rest->data[i] & 0x3fU);
    }
    if (value < least[more] || value > 0x10ffff || is_surrogate(value))
        return false;
    *rest = text_skip(*rest, more + 1);
    *character = value;
    return true;
}

bool utf8_valid(struct text text)
{
    for (uint32_t character; text.length > 0;) {
        if (!utf8_take(&text, &character))
            return false;
    }
    return true;
}

static void utf8_add(struct buffer *out, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (unsigned)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_add_byte(out, (uint8_t)(leads[more] | character >> 6 * more));
    while (more-- > 0)
        buffer_add_byte(out, 0x80 | (character >> 6 * more & 0x3f));
}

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
        if (is_surrogate(unit)) {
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

bool encoding_to_utf8(struct text content, struct buffer *out, struct error *error)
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
