#include "wire/http/message.h"

#include "wire/http/arena.h"
#include "wire/http/header_table.h"
#include "wire/http/syntax.h"

#include <string.h>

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
           arena_charge(message, arena_field_size(field), &fault) &&
           arena_keep(message, &field.name) && arena_keep(message, &field.value) &&
           arena_append(message, field, &fault);
}

bool message_set_value(struct message *message, size_t index, struct text value)
{
    INVARIANT(index < message->field_count);
    size_t growth = value.length - size_min(value.length, message->fields[index].value.length);
    struct http_fault fault;
    if (!syntax_is_value(value) || !arena_charge(message, growth, &fault) ||
        !arena_keep(message, &value))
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
