#include "audit/record.h"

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

static void add_padded(struct buffer *out, uint64_t value, uint64_t first_place, char after)
{
    for (uint64_t place = first_place; place; place /= 10)
        buffer_add_byte(out, (uint8_t)('0' + value / place % 10));
    buffer_add_byte(out, (uint8_t)after);
}

/* gmtime would read the time zone's file, which a worker cannot. */
void record_format_time(struct buffer *out, uint64_t milliseconds)
{
    static const uint8_t month_days[] = {31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29};
    uint64_t seconds = milliseconds / 1000;
    /* Years are counted from 1 March 1600, which puts each leap day last in its cycle. */
    uint64_t day = seconds / 86400 + 135080;
    uint64_t year = 1600 + day / 146097 * 400;
    day %= 146097;
    uint64_t centuries = size_min(day / 36524, 3);
    day -= centuries * 36524;
    year += centuries * 100 + day / 1461 * 4;
    day %= 1461;
    uint64_t years = size_min(day / 365, 3);
    day -= years * 365;
    size_t month = 0;
    while (month < 11 && day >= month_days[month])
        day -= month_days[month++];
    add_padded(out, year + years + (month >= 10), 1000, '-');
    add_padded(out, (month + 2) % 12 + 1, 10, '-');
    add_padded(out, day + 1, 10, 'T');
    add_padded(out, seconds / 3600 % 24, 10, ':');
    add_padded(out, seconds / 60 % 60, 10, ':');
    add_padded(out, seconds % 60, 10, '.');
    add_padded(out, milliseconds % 1000, 100, 'Z');
}

struct record record_begin(struct buffer *out, struct text identity, uint64_t seq,
                           const char *event)
{
    struct record record = {.out = out, .start = buffer_length(out)};
    buffer_add(out, TEXT("{\"v\":"));
    buffer_add_decimal(out, RECORD_VERSION);
    buffer_add(out, TEXT(",\"time\":\""));
    record_format_time(out, clock_wall_ms());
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
