#include "proxy/http/message.h"

#include "proxy/http/field_role.h"
#include "proxy/http/storage.h"
#include "proxy/http/syntax.h"

#include <string.h>

#define PARAMETER_NAME_MAX 64

static bool writers_own(struct text name)
{
    enum field_role role = field_role_of(name);
    return role == FIELD_HOST || role == FIELD_CONTENT_LENGTH || role == FIELD_TRANSFER_ENCODING ||
           role == FIELD_CONNECTION;
}

bool message_add(struct message *message, struct text name, struct text value)
{
    struct field field = {name, value};
    struct http_fault fault;
    return syntax_is_token(name) && syntax_is_value(value) && !writers_own(name) &&
           storage_charge(message, storage_field_size(field), &fault) &&
           storage_keep(message, &field.name) && storage_keep(message, &field.value) &&
           storage_append(message, field, &fault);
}

bool message_set_value(struct message *message, size_t index, struct text value)
{
    INVARIANT(index < message->field_count);
    size_t growth = value.length - size_min(value.length, message->fields[index].value.length);
    struct http_fault fault;
    if (!syntax_is_value(value) || !storage_charge(message, growth, &fault) ||
        !storage_keep(message, &value))
        return false;
    message->fields[index].value = value;
    return true;
}

void message_remove(struct message *message, size_t index)
{
    INVARIANT(index < message->field_count);
    message->field_count--;
    memmove(&message->fields[index], &message->fields[index + 1],
            (message->field_count - index) * sizeof *message->fields);
}

const struct field *message_find(const struct message *message, struct text name)
{
    for (size_t i = 0; i < message->field_count; i++)
        if (text_equal_nocase(message->fields[i].name, name))
            return &message->fields[i];
    return NULL;
}

struct text message_path(const struct message *message)
{
    return text_head(message->target, text_find(message->target, '?'));
}

static char take_decoded_byte(struct text *rest)
{
    struct text at = *rest;
    bool escaped = at.length >= 3 && at.data[0] == '%' && ascii_hex_value(at.data[1]) >= 0 &&
                   ascii_hex_value(at.data[2]) >= 0;
    *rest = text_skip(at, escaped ? 3 : 1);
    if (escaped)
        return (char)(ascii_hex_value(at.data[1]) * 16 + ascii_hex_value(at.data[2]));
    return at.data[0];
}

/* PHP reads ".method", "+_method" and "_method%00x" as _method; "_method[x]" is an array of it. */
static bool parameter_overrides_method(struct text name)
{
    char letters[PARAMETER_NAME_MAX];
    struct text word = {letters, 0};
    bool marked = false;
    while (name.length && word.length < sizeof letters) {
        char byte = take_decoded_byte(&name);
        if (ascii_is_letter(byte) || ascii_is_digit(byte))
            letters[word.length++] = byte;
        else if (word.length == 0)
            marked = true;
        else if (byte == '[' || byte == '\0')
            break;
    }
    return (marked && (text_equal_nocase(word, TEXT("method")) ||
                       text_equal_nocase(word, TEXT("httpmethod")))) ||
           field_role_of(word) == FIELD_METHOD_OVERRIDE;
}

bool message_overrides_method(const struct message *message)
{
    for (size_t i = 0; i < message->field_count; i++)
        if (field_role_of(message->fields[i].name) == FIELD_METHOD_OVERRIDE)
            return true;
    struct text query = text_skip(message->target, message_path(message).length + 1);
    while (query.length) {
        struct text parameters = text_split(&query, '&');
        while (parameters.length) {
            struct text parameter = text_split(&parameters, ';');
            if (parameter_overrides_method(text_split(&parameter, '=')))
                return true;
        }
    }
    return false;
}
