#include "supervisor/json_util.h"

#include "base/buffer.h"
#include "base/json.h"

void json_release(json_t **value)
{
    json_replace(value, NULL);
}

void json_replace(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = value;
}

const char *json_member_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

uint64_t json_member_number(const json_t *object, const char *key)
{
    json_int_t number = json_integer_value(json_object_get(object, key));
    return number < 0 ? 0 : (uint64_t)number;
}

void json_collect(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0)
        json_release(array);
}

void json_put(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) != 0)
        json_release(object);
}

json_t *json_lenient_string(struct text text)
{
    CLEANUP(buffer_free) struct buffer quoted = BUFFER(UINT32_MAX);
    buffer_add_json(&quoted, text);
    struct text literal = buffer_text(&quoted);
    return quoted.failed ? NULL : json_from_text(literal, JSON_DECODE_ANY, NULL);
}

json_t *json_parse_object(struct text text, struct error *error)
{
    json_error_t fault;
    json_t *value = json_from_text(text, JSON_REJECT_DUPLICATES, &fault);
    if (json_is_object(value))
        return value;
    /* jansson's error message quotes the input, which may hold a secret. */
    if (value)
        error_set(error, "expected a JSON object");
    else
        error_set(error, "not valid JSON, at line %d, column %d", fault.line, fault.column);
    json_decref(value);
    return NULL;
}

json_t *json_path(struct path path)
{
    return json_lenient_string(text_of(path.text));
}
