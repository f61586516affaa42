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

bool message_remove_named(struct message *message, struct text name)
{
    size_t count = message->field_count;
    message->field_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!text_equal_nocase(message->fields[i].name, name))
            message->fields[message->field_count++] = message->fields[i];
    return message->field_count < count;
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

bool message_has_body(const struct message *message)
{
    return message->framing == FRAMING_LENGTH ? message->length > 0
                                              : message->framing != FRAMING_NONE;
}
