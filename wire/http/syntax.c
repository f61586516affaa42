#include "wire/http/syntax.h"

static bool is_token_byte(char byte)
{
    /* One bit per ASCII byte: letters, digits and !#$%&'*+-.^_`|~ */
    static const uint64_t bits[4] = {0x03ff6cfa00000000, 0x57ffffffc7fffffe, 0, 0};
    return bits[(uint8_t)byte / 64] >> ((uint8_t)byte % 64) & 1;
}

size_t syntax_token_length(struct text text)
{
    size_t length = 0;
    while (length < text.length && is_token_byte(text.data[length]))
        length++;
    return length;
}

bool syntax_is_token(struct text text)
{
    return text.length && syntax_token_length(text) == text.length;
}

bool syntax_is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* But not tab. */
static bool syntax_is_control(char byte)
{
    return ((uint8_t)byte < 0x20 && byte != '\t') || byte == 0x7f;
}

bool syntax_has_control(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (syntax_is_control(text.data[i]))
            return true;
    return false;
}

struct text syntax_skip_blanks(struct text text)
{
    size_t count = 0;
    while (count < text.length && syntax_is_blank(text.data[count]))
        count++;
    return text_skip(text, count);
}

struct text syntax_trim(struct text text)
{
    text = syntax_skip_blanks(text);
    while (text.length && syntax_is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

bool syntax_is_value(struct text text)
{
    return !syntax_has_control(text) && syntax_trim(text).length == text.length;
}

struct text syntax_list_next(struct text *list)
{
    return syntax_trim(text_split(list, ','));
}

bool syntax_status(struct text text, unsigned *status)
{
    uint64_t number;
    if (text.length != 3 || !text_to_number(text, 999, &number) || number < 100)
        return false;
    *status = (unsigned)number;
    return true;
}
