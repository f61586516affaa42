/* UTF-8, as RFC 3629 defines it. */
#pragma once

#include "base/buffer.h"

#define REPLACEMENT_CHARACTER 0xfffdU

/* Half of a UTF-16 pair, which UTF-8 may not hold. */
static inline bool character_is_surrogate(uint32_t character)
{
    return character >= 0xd800 && character <= 0xdfff;
}

/* Takes one character from the front, or fails and takes nothing, as for an overlong form. */
MUST_USE bool utf8_take(struct text *rest, uint32_t *character);
bool utf8_valid(struct text text);
void utf8_add(struct buffer *out, uint32_t character);
