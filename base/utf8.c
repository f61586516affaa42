#include "base/utf8.h"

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
    if (value < least[more] || value > 0x10ffff || character_is_surrogate(value))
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

void utf8_add(struct buffer *out, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (unsigned)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_add_byte(out, (uint8_t)(leads[more] | character >> 6 * more));
    while (more-- > 0)
        buffer_add_byte(out, 0x80 | (character >> 6 * more & 0x3f));
}
