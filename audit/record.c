#include "audit/record.h"

#include "audit/rfc3339.h"
#include "base/clock.h"
#include "base/json.h"

#include <stdlib.h>

#define TRUNCATED ",\"truncated\":true"
/* What a line keeps back for its ending. */
#define ENDING_MAX (sizeof TRUNCATED "}\n" - 1)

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

struct record record_begin(struct buffer *out, struct text identity, uint64_t seq,
                           const char *event)
{
    return record_begin_at(out, identity, seq, event, clock_wall_ms());
}

struct record record_begin_at(struct buffer *out, struct text identity, uint64_t seq,
                              const char *event, uint64_t time_ms)
{
    struct record record = {.out = out, .start = buffer_length(out)};
    buffer_add(out, TEXT("{\"v\":"));
    buffer_add_decimal(out, RECORD_VERSION);
    buffer_add(out, TEXT(",\"time\":\""));
    buffer_add(out, text_of(rfc3339_format(time_ms).text));
    buffer_add(out, TEXT("\",\"seq\":"));
    buffer_add_decimal(out, seq);
    buffer_add(out, identity);
    record_string(&record, "event", event);
    return record;
}

/* Starts a member, and returns where, for record_keep. */
static size_t record_key(struct record *record, const char *key)
{
    size_t mark = buffer_length(record->out);
    buffer_add_byte(record->out, ',');
    buffer_add_json(record->out, text_of(key));
    buffer_add_byte(record->out, ':');
    return mark;
}

/* Takes the member back if it has made the line too long. */
static bool record_keep(struct record *record, size_t mark)
{
    if (record->out->failed ||
        buffer_length(record->out) - record->start <= RECORD_LINE_MAX - ENDING_MAX)
        return true;
    buffer_truncate(record->out, mark);
    record->truncated = true;
    return false;
}

void record_text(struct record *record, const char *key, struct text value)
{
    record->truncated |= value.length > RECORD_LINE_MAX;
    value = text_head(value, RECORD_LINE_MAX);
    for (;; value.length = value.length * 7 / 8) {
        size_t mark = record_key(record, key);
        buffer_add_json(record->out, value);
        if (record_keep(record, mark) || value.length == 0)
            return;
    }
}

void record_string(struct record *record, const char *key, const char *value)
{
    if (value)
        record_text(record, key, text_of(value));
}

void record_number(struct record *record, const char *key, uint64_t value)
{
    size_t mark = record_key(record, key);
    buffer_add_decimal(record->out, value);
    record_keep(record, mark);
}

void record_flag(struct record *record, const char *key, bool value)
{
    if (!value)
        return;
    size_t mark = record_key(record, key);
    buffer_add(record->out, TEXT("true"));
    record_keep(record, mark);
}

void record_fields(struct record *record, const json_t *fields)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)fields, key, value) {
        if (json_is_string(value)) {
            record_string(record, key, json_string_value(value));
            continue;
        }
        size_t mark = record_key(record, key);
        add_json_value(record->out, value);
        record_keep(record, mark);
    }
}

bool record_end(struct record *record)
{
    buffer_add(record->out, record->truncated ? TEXT(TRUNCATED "}\n") : TEXT("}\n"));
    if (!record->out->failed)
        return true;
    buffer_truncate(record->out, record->start);
    return false;
}
