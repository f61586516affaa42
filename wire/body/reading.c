#include "wire/body/reading.h"

void reading_start(struct body_reading *reading, enum request_api api)
{
    *reading = (struct body_reading){
        .api = api, .actions = BUFFER(BODY_SIZE_MAX), .ids = BUFFER(BODY_SIZE_MAX)};
}

void reading_free(struct body_reading *reading)
{
    buffer_free(&reading->actions);
    buffer_free(&reading->ids);
}

bool reading_refuse(struct body_reading *reading, unsigned status, const char *detail)
{
    reading->fault = (struct http_fault){status, detail};
    return false;
}

bool reading_reserve(struct body_reading *reading, size_t bytes)
{
    return !reading->has_memory || reading->has_memory(reading->context, bytes) ||
           reading_refuse(reading, 503, "reading the body would pass limits.memory");
}

/* An action is stored as its kind in one byte, the name's length in two, and the name. */
bool reading_next_action(const struct body_reading *reading, size_t *position,
                         struct action *action)
{
    struct cursor cursor = cursor_over(text_skip(buffer_text(&reading->actions), *position));
    struct cursor name;
    uint8_t kind;
    if (!cursor_u8(&cursor, &kind) || !cursor_vector(&cursor, 2, &name))
        return false;
    *action = (struct action){(enum action_kind)kind, name.rest};
    *position = buffer_length(&reading->actions) - cursor_left(&cursor);
    return true;
}

static bool has_action(const struct body_reading *reading, struct action wanted)
{
    struct action action;
    for (size_t position = 0; reading_next_action(reading, &position, &action);) {
        if (action.kind == wanted.kind && text_equal(action.name, wanted.name))
            return true;
    }
    return false;
}

bool reading_add_action(struct body_reading *reading, enum action_kind kind, struct text name)
{
    struct action action = {kind, name};
    if (!action_is_valid(action))
        return reading_refuse(reading, 400,
                              action_is_ref(action)
                                  ? "a ref's name is not valid, or is longer than 1024 bytes"
                                  : "a tool or method is not named by 1 to 128 ASCII characters "
                                    "with no spaces");
    if (!action_is_ref(action) && has_action(reading, action))
        return true;
    if (!action_is_ref(action) && reading->action_count == BODY_NAMES_MAX)
        return reading_refuse(reading, 413, "the body names more than 100 tools and methods");
    buffer_add_byte(&reading->actions, (uint8_t)kind);
    buffer_add_u16(&reading->actions, (uint16_t)name.length);
    buffer_add(&reading->actions, name);
    reading->action_count++;
    if (reading->actions.failed)
        reading->fault = HTTP_FAULT_MEMORY;
    return !reading->actions.failed;
}
