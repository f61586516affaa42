#include "audit/record_json.h"

#include "base/json.h"

static void add_json_value(struct buffer *out, const json_t *value)
{
    CLEANUP(pointer_free)
    char *text = json_to_text(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY |
                                         JSON_REAL_PRECISION(9));
    buffer_add(out, text_of(text));
    out->failed |= !text;
}

bool record_identity(struct buffer *identity, const char *name, const char *id,
                     const json_t *labels, struct error *error)
{
    buffer_add(identity, TEXT(",\"sandbox\":"));
    buffer_add_json(identity, text_of(name));
    buffer_add(identity, TEXT(",\"id\":"));
    buffer_add_json(identity, text_of(id));
    if (json_object_size(labels)) {
        buffer_add(identity, TEXT(",\"labels\":"));
        add_json_value(identity, labels);
    }
    return !identity->failed ||
           error_set(error,
                     "the name and labels take more than %d bytes; use fewer or shorter labels",
                     RECORD_IDENTITY_MAX);
}

bool record_render_fields(struct buffer *scratch, struct text identity, const json_t *fields,
                          struct text *rendered)
{
    /* The longest head that a record can have. */
    struct record record = record_begin(scratch, identity, UINT64_MAX, EVENT_RESPONSE, 0);
    size_t head = buffer_length(scratch);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)fields, key, value) {
        if (json_is_string(value)) {
            record_string(&record, key, json_string_value(value));
            continue;
        }
        size_t mark = record_key(&record, key);
        add_json_value(scratch, value);
        record_keep(&record, mark);
    }
    if (!record_end(&record))
        return false;
    *rendered = text_skip(buffer_text(scratch), head);
    rendered->length -= sizeof "}\n" - 1;
    return true;
}
