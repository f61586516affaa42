#include "audit/read/log_record.h"

#include "audit/read/json_scan.h"
#include "audit/record.h"
#include "audit/rfc3339.h"

#include <string.h>

enum field_type {
    FIELD_TEXT,
    FIELD_NUMBER,
    FIELD_FLAG,
    FIELD_OBJECT,
};

#define FIELD(key, type, member) \
    { \
        key, sizeof(key) - 1, FIELD_##type, offsetof(struct log_record, member) \
    }

/* The commonest first. */
static const struct record_field {
    const char *key;
    size_t length;
    enum field_type type;
    size_t offset;
} fields[] = {
    FIELD("v", NUMBER, version),
    FIELD("time", TEXT, time),
    FIELD("sandbox", TEXT, sandbox),
    FIELD("id", TEXT, id),
    FIELD("event", TEXT, event_name),
    FIELD("host", TEXT, host),
    FIELD("port", NUMBER, port),
    FIELD("proto", TEXT, proto),
    FIELD("decision", TEXT, decision_name),
    FIELD("reason", TEXT, reason_name),
    FIELD("rule", TEXT, rule),
    FIELD("addr", TEXT, addr),
    FIELD("labels", OBJECT, labels),
    FIELD("method", TEXT, request.method),
    FIELD("path", TEXT, request.path),
    FIELD("bytes_out", NUMBER, bytes_out),
    FIELD("bytes_in", NUMBER, bytes_in),
    FIELD("duration_ms", NUMBER, duration_ms),
    FIELD("why", TEXT, why),
    FIELD("count", NUMBER, count),
    FIELD("inspected", FLAG, inspected),
    FIELD("websocket", FLAG, request.websocket),
    FIELD("body", FLAG, request.has_body),
    FIELD("override", FLAG, request.overrides_method),
    FIELD("secret", TEXT, secret),
    FIELD("sni", TEXT, sni),
    FIELD("via", TEXT, via),
    FIELD("detail", TEXT, detail),
    FIELD("error", TEXT, error),
    FIELD("truncated", FLAG, truncated),
    FIELD("mode", TEXT, mode),
    FIELD("inspect", FLAG, inspect),
    FIELD("action", TEXT, action),
    FIELD("exit_status", NUMBER, exit_status),
    FIELD("run_ms", NUMBER, run_ms),
};

static const struct record_field *field_find(struct text key)
{
    for (const struct record_field *field = fields; field < fields + ARRAY_LENGTH(fields); field++)
        if (field->length == key.length && field->key[0] == key.data[0] &&
            memcmp(field->key, key.data, key.length) == 0)
            return field;
    return NULL;
}

/* A value of the wrong type counts as absent. A fraction is dropped. */
static void record_set(struct log_record *record, const struct member *member,
                       struct buffer *scratch)
{
    const struct record_field *field = field_find(member->key);
    if (!field)
        return;
    void *place = (char *)record + field->offset;
    struct text value = member->value;
    uint64_t number;
    if (field->type == FIELD_TEXT && member->kind == MEMBER_STRING)
        *(struct text *)place = members_unescape(value, scratch);
    else if (field->type == FIELD_OBJECT && member->kind == MEMBER_NESTED)
        *(struct text *)place = value;
    else if (field->type == FIELD_FLAG && member->kind == MEMBER_WORD)
        *(bool *)place = text_equal(value, TEXT("true"));
    else if (field->type == FIELD_NUMBER && member->kind == MEMBER_WORD &&
             text_to_number(text_split(&value, '.'), INT64_MAX, &number))
        *(uint64_t *)place = number;
}

static void record_interpret(struct log_record *record)
{
    record->event = log_event_parse(record->event_name);
    if (!rfc3339_parse(record->time, &record->time_ms))
        record->time_ms = 0;
    record->judged = record->decision_name.length > 0;
    if (!decision_parse(record->decision_name, &record->decision))
        record->decision = DECISION_DENY;
    if (!record->judged || !reason_parse(record->reason_name, &record->reason))
        record->reason = REASON_COUNT;
}

bool log_record_parse(struct text line, struct buffer *scratch, struct log_record *record)
{
    *record = (struct log_record){.count = 1};
    buffer_truncate(scratch, 0);
    if (!buffer_reserve(scratch, line.length))
        return false;
    struct members members = {.rest = line};
    struct member member;
    enum parse_result result;
    while ((result = members_next(&members, &member)) == PARSE_MORE)
        record_set(record, &member, scratch);
    if (result != PARSE_DONE || record->version > RECORD_VERSION || !record->event_name.length)
        return false;
    record_interpret(record);
    return true;
}

bool log_record_opens_requests(const struct log_record *record)
{
    return record->event == EVENT_CONNECT && record->decision != DECISION_DENY &&
           (record->inspected || text_equal(record->proto, TEXT("http")));
}

static void add_place(const struct log_record *record, uint64_t usual_port, struct buffer *out)
{
    struct text host = record->host.length ? record->host : record->addr;
    struct address address;
    bool brackets = text_has(host, ':') && address_parse(host, &address);
    buffer_add(out, brackets ? TEXT("[") : TEXT(""));
    buffer_add_printable(out, host.length ? host : TEXT("(unknown)"));
    buffer_add(out, brackets ? TEXT("]") : TEXT(""));
    if (record->port && record->port != usual_port) {
        buffer_add_byte(out, ':');
        buffer_add_decimal(out, record->port);
    }
}

void log_record_describe_destination(const struct log_record *record, struct buffer *out)
{
    add_place(record, 0, out);
}

void log_record_describe(const struct log_record *record, struct buffer *out)
{
    if (record->event == EVENT_REQUEST) {
        bool clear = text_equal(record->proto, TEXT("http"));
        buffer_add_printable(out, record->request.websocket ? TEXT("WEBSOCKET")
                                                            : record->request.method);
        buffer_add(out, clear ? TEXT(" http://") : TEXT(" https://"));
        add_place(record, clear ? 80 : 443, out);
        buffer_add_printable(out, record->request.path);
        return;
    }
    add_place(record, 0, out);
    if (record->event == EVENT_PACKET && !text_equal(record->proto, TEXT("tcp"))) {
        buffer_add_byte(out, '/');
        buffer_add_printable(out, record->proto);
    }
}
