#include "wire/http/query.h"

struct text query_of(struct text target)
{
    return text_skip(target, text_find(target, '?') + 1);
}

bool query_next(struct text *query, struct field *parameter)
{
    size_t end = 0;
    if (query->length == 0)
        return false;
    while (end < query->length && query->data[end] != '&' && query->data[end] != ';')
        end++;
    parameter->value = text_head(*query, end);
    parameter->name = text_split(&parameter->value, '=');
    *query = text_skip(*query, end + 1);
    return true;
}

char query_take_byte(struct text *rest)
{
    struct text at = *rest;
    bool escaped = at.length >= 3 && at.data[0] == '%' && ascii_hex_value(at.data[1]) >= 0 &&
                   ascii_hex_value(at.data[2]) >= 0;
    *rest = text_skip(at, escaped ? 3 : 1);
    if (escaped)
        return (char)(ascii_hex_value(at.data[1]) * 16 + ascii_hex_value(at.data[2]));
    return at.data[0];
}
