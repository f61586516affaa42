#include "wire/http/message.h"

#include "wire/http/syntax.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#define FIELDS_AT_FIRST 16
#define SPARE_AT_FIRST (FIELDS_AT_FIRST * sizeof(struct field) + 256)
#define SPARE_LATER 2048

/* A chain of blocks that never move, newest first. An ordinary HTTP/1 head needs only one. */
struct message_storage {
    struct message_storage *older;
    size_t used, capacity;
    size_t field_capacity, charged; /* of the whole message; the newest block's are current */
    alignas(struct field) char bytes[];
};

bool http_refuse(struct http_fault *fault, unsigned status, const char *detail)
{
    *fault = (struct http_fault){status, detail};
    return false;
}

bool http_refuse_memory(struct http_fault *fault)
{
    *fault = HTTP_FAULT_MEMORY;
    return false;
}

void message_free(struct message *message)
{
    while (message->storage) {
        struct message_storage *block = message->storage;
        message->storage = block->older;
        free(block);
    }
    *message = (struct message){0};
}

static bool arena_grow(struct message *message, size_t size)
{
    struct message_storage *older = message->storage;
    size_t capacity = size + (older ? SPARE_LATER : SPARE_AT_FIRST);
    struct message_storage *block = malloc(sizeof *block + capacity);
    if (!block)
        return false;
    *block = (struct message_storage){.older = older,
                                      .capacity = capacity,
                                      .field_capacity = older ? older->field_capacity : 0,
                                      .charged = older ? older->charged : 0};
    message->storage = block;
    return true;
}

void *arena_reserve(struct message *message, size_t size)
{
    size = (size + alignof(struct field) - 1) / alignof(struct field) * alignof(struct field);
    bool fits = message->storage && size <= message->storage->capacity - message->storage->used;
    if (!fits && !arena_grow(message, size))
        return NULL;
    char *space = message->storage->bytes + message->storage->used;
    message->storage->used += size;
    return space;
}

bool arena_keep(struct message *message, struct text *text)
{
    char *copy = arena_reserve(message, text->length);
    if (!copy)
        return false;
    if (text->length)
        memcpy(copy, text->data, text->length);
    text->data = copy;
    return true;
}

bool arena_charge(struct message *message, size_t size, struct http_fault *fault)
{
    if (!arena_reserve(message, 0))
        return http_refuse_memory(fault);
    if (size > MESSAGE_HEAD_MAX - message->storage->charged)
        return http_refuse(fault, 431, "the headers are longer than 64 KiB");
    message->storage->charged += size;
    return true;
}

size_t arena_field_size(struct field field)
{
    return field.name.length + TEXT(": \r\n").length + field.value.length;
}

bool arena_append(struct message *message, struct field field, struct http_fault *fault)
{
    size_t count = message->field_count;
    if (count == MESSAGE_FIELDS_MAX)
        return http_refuse(fault, 431, "there are more than 256 headers");
    if (count == message->storage->field_capacity) {
        size_t capacity = count ? count * 2 : FIELDS_AT_FIRST;
        struct field *fields = arena_reserve(message, capacity * sizeof *fields);
        if (!fields)
            return http_refuse_memory(fault);
        if (count)
            memcpy(fields, message->fields, count * sizeof *fields);
        message->fields = fields;
        message->storage->field_capacity = capacity;
    }
    message->fields[message->field_count++] = field;
    return true;
}

static bool is_made_by_writer(struct text name)
{
    enum field_role role = field_role_of(name);
    return role == FIELD_HOST || role == FIELD_CONTENT_LENGTH || role == FIELD_TRANSFER_ENCODING ||
           role == FIELD_CONNECTION;
}

bool message_add(struct message *message, struct text name, struct text value)
{
    struct field field = {name, value};
    struct http_fault fault;
    return syntax_is_token(name) && syntax_is_value(value) && !is_made_by_writer(name) &&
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
