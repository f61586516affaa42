#include "audit/read/json_scan.h"

#include "base/utf8.h"

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static void drop(struct text *rest, size_t count)
{
    rest->data += count;
    rest->length -= count;
}

/* The next byte that is not a space, which is not consumed; NUL at the end. */
static char peek(struct text *rest)
{
    while (rest->length && is_space(rest->data[0]))
        drop(rest, 1);
    return (char)(rest->length ? rest->data[0] : '\0');
}

static bool take(struct text *rest, char byte)
{
    if (peek(rest) != byte)
        return false;
    drop(rest, 1);
    return true;
}

static bool take_string(struct text *rest, struct text *string)
{
    if (!take(rest, '"'))
        return false;
    for (size_t i = 0; i < rest->length; i += rest->data[i] == '\\' ? 2 : 1) {
        if (rest->data[i] == '"') {
            *string = (struct text){rest->data, i};
            drop(rest, i + 1);
            return true;
        }
    }
    return false;
}

static bool take_nested(struct text *rest, struct text *value)
{
    struct text all = *rest;
    size_t depth = 0;
    do {
        struct text string;
        char byte = peek(rest);
        if (byte == '\0' || (byte == '"' && !take_string(rest, &string)))
            return false;
        if (byte != '"')
            drop(rest, 1);
        depth += byte == '{' || byte == '[';
        depth -= byte == '}' || byte == ']';
    } while (depth);
    *value = text_head(all, all.length - rest->length);
    return true;
}

static bool is_word_byte(char byte)
{
    return ascii_is_digit(byte) || ascii_is_letter(byte) || byte == '-' || byte == '+' ||
           byte == '.';
}

static bool take_value(struct text *rest, struct member *member)
{
    char first = peek(rest);
    if (first == '"') {
        member->kind = MEMBER_STRING;
        return take_string(rest, &member->value);
    }
    if (first == '{' || first == '[') {
        member->kind = MEMBER_NESTED;
        return take_nested(rest, &member->value);
    }
    size_t length = 0;
    while (length < rest->length && is_word_byte(rest->data[length]))
        length++;
    member->kind = MEMBER_WORD;
    member->value = text_head(*rest, length);
    *rest = text_skip(*rest, length);
    return length > 0;
}

enum parse_result members_next(struct members *members, struct member *member)
{
    struct text *rest = &members->rest;
    bool first = !members->started;
    members->started = true;
    if (first && !take(rest, '{'))
        return PARSE_BAD;
    if (take(rest, '}'))
        return text_trim(*rest).length == 0 ? PARSE_DONE : PARSE_BAD;
    if ((first || take(rest, ',')) && take_string(rest, &member->key) && take(rest, ':') &&
        take_value(rest, member))
        return PARSE_MORE;
    return PARSE_BAD;
}

/* Takes \uXXXX. */
static bool take_unit(struct text *rest, uint32_t *unit)
{
    if (rest->length < 6 || !text_starts(*rest, TEXT("\\u")))
        return false;
    *unit = 0;
    for (size_t i = 2; i < 6; i++) {
        int digit = ascii_hex_value(rest->data[i]);
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    drop(rest, 6);
    return true;
}

/* Joins a surrogate pair (RFC 8259 section 7). Half of one becomes U+FFFD. */
static bool take_character(struct text *rest, uint32_t *code)
{
    if (!take_unit(rest, code))
        return false;
    if (!character_is_surrogate(*code))
        return true;
    struct text after = *rest;
    uint32_t low = 0;
    bool paired = *code < 0xdc00 && take_unit(&after, &low) && low >= 0xdc00 && low <= 0xdfff;
    *code = paired ? 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff)) : REPLACEMENT_CHARACTER;
    *rest = paired ? after : *rest;
    return true;
}

static char escape_meaning(char letter)
{
    size_t at = text_find(TEXT("bfnrt"), letter);
    return (char)(at < 5 ? "\b\f\n\r\t"[at] : letter);
}

struct text members_unescape(struct text string, struct buffer *scratch)
{
    if (!text_has(string, '\\'))
        return string;
    size_t start = buffer_length(scratch);
    while (string.length) {
        uint32_t code;
        if (take_character(&string, &code)) {
            utf8_add(scratch, code);
            continue;
        }
        bool escaped = string.data[0] == '\\' && string.length > 1;
        buffer_add_byte(scratch,
                        (uint8_t)(escaped ? escape_meaning(string.data[1]) : string.data[0]));
        drop(&string, escaped ? 2 : 1);
    }
    return text_skip(buffer_text(scratch), start);
}
