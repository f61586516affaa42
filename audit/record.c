#include "audit/record.h"

#include "audit/rfc3339.h"

#include <stdlib.h>

#define TRUNCATED ",\"truncated\":true"
/* What a line keeps back for its ending. */
#define ENDING_MAX (sizeof TRUNCATED "}\n" - 1)

struct record record_begin(struct buffer *out, struct text identity, uint64_t seq,
                           enum log_event event, uint64_t time_ms)
{
    struct record record = {.out = out, .start = buffer_length(out)};
    buffer_add(out, TEXT("{\"v\":"));
    buffer_add_decimal(out, RECORD_VERSION);
    buffer_add(out, TEXT(",\"time\":\""));
    buffer_add(out, text_of(rfc3339_format(time_ms).text));
    buffer_add(out, TEXT("\",\"seq\":"));
    buffer_add_decimal(out, seq);
    buffer_add(out, identity);
    record_string(&record, "event", log_event_name(event));
    return record;
}

size_t record_key(struct record *record, const char *key)
{
    size_t mark = buffer_length(record->out);
    buffer_add_byte(record->out, ',');
    buffer_add_json(record->out, text_of(key));
    buffer_add_byte(record->out, ':');
    return mark;
}

bool record_keep(struct record *record, size_t mark)
{
    if (record->out->failed ||
        buffer_length(record->out) - record->start <= RECORD_LINE_MAX - ENDING_MAX)
        return true;
    buffer_truncate(record->out, mark);
    record->truncated = true;
    return false;
}

/* The length of the longest start of a JSON string that ends with a whole character. */
static size_t whole_characters(struct text json, size_t most)
{
    for (size_t length = 0, step;; length += step) {
        struct text rest = text_skip(json, length);
        bool is_pair = text_starts(rest, TEXT("\\ud")) && rest.data[3] > '7';
        step = is_pair ? 12 : text_starts(rest, TEXT("\\u")) ? 6 : rest.data[0] == '\\' ? 2 : 1;
        if (length + step > most)
            return length;
    }
}

void record_text(struct record *record, const char *key, struct text value)
{
    size_t mark = record_key(record, key), start = buffer_length(record->out);
    size_t room = RECORD_LINE_MAX - ENDING_MAX;
    room -= size_min(room, start - record->start);
    buffer_add_json(record->out, text_head(value, room));
    struct text json = text_skip(buffer_text(record->out), start);
    if (json.length > room && room > 2 && !record->out->failed) {
        /* An eighth of the room is left for the fields that follow. */
        buffer_truncate(record->out, start + whole_characters(json, room * 7 / 8));
        buffer_add_byte(record->out, '"');
        record->truncated = true;
    }
    record_keep(record, mark);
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

bool record_end(struct record *record)
{
    buffer_add(record->out, record->truncated ? TEXT(TRUNCATED "}\n") : TEXT("}\n"));
    if (!record->out->failed)
        return true;
    buffer_truncate(record->out, record->start);
    return false;
}
