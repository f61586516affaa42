#include "audit/read/log_record.h"

#include "audit/read/json_scan.h"
#include "audit/read/rfc3339.h"
#include "audit/record.h"

#include <string.h>

enum field_type {
    FIELD_TEXT,
    FIELD_NUMBER,
    FIELD_FLAG,
    FIELD_OBJECT,
};

#define FIELD(key, type, member) \
    { \
        key, sizeof(key) - 1, FIELD_##type, offsetof(struct entry, member) \
    }

/* The commonest first. */
static const struct field {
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

static const struct field *field_find(struct text key)
{
    for (const struct field *field = fields; field < fields + ARRAY_LENGTH(fields); field++)
        if (field->length == key.length && field->key[0] == key.data[0] &&
            memcmp(field->key, key.data, key.length) == 0)
            return field;
    return NULL;
}

/* A value of the wrong type counts as absent. A fraction is dropped. */
static void entry_set(struct entry *entry, const struct member *member, struct buffer *scratch)
{
    const struct field *field = field_find(member->key);
    if (!field)
        return;
    void *place = (char *)entry + field->offset;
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

static enum event event_named(struct text name)
{
    static const char *const names[] = {
        [EVENT_START] = "start",     [EVENT_STOP] = "stop",       [EVENT_DNS] = "dns",
        [EVENT_CONNECT] = "connect", [EVENT_REQUEST] = "request", [EVENT_PACKET] = "packet",
        [EVENT_CLOSE] = "close",     [EVENT_POLICY] = "policy",   [EVENT_LOST] = "lost",
    };
    for (enum event event = EVENT_START; event < ARRAY_LENGTH(names); event++)
        if (text_equal(name, text_of(names[event])))
            return event;
    return EVENT_OTHER;
}

static void entry_interpret(struct entry *entry)
{
    entry->event = event_named(entry->event_name);
    entry->count = entry->count ? entry->count : 1;
    if (!moment_parse(entry->time, &entry->moment))
        entry->moment = 0;
    entry->judged = entry->decision_name.length > 0;
    if (!decision_parse(entry->decision_name, &entry->decision))
        entry->decision = DECISION_DENY;
    if (!entry->judged || !reason_parse(entry->reason_name, &entry->reason))
        entry->reason = REASON_COUNT;
}

bool entry_parse(struct text line, struct buffer *scratch, struct entry *entry)
{
    *entry = (struct entry){0};
    buffer_truncate(scratch, 0);
    if (!buffer_reserve(scratch, line.length))
        return false;
    struct members members = {.rest = line};
    struct member member;
    enum parse_result result;
    while ((result = members_next(&members, &member)) == PARSE_MORE)
        entry_set(entry, &member, scratch);
    if (result != PARSE_DONE || entry->version > RECORD_VERSION || !entry->event_name.length)
        return false;
    entry_interpret(entry);
    return true;
}

bool entry_opens_requests(const struct entry *entry)
{
    return entry->event == EVENT_CONNECT && entry->decision != DECISION_DENY &&
           (entry->inspected || text_equal(entry->proto, TEXT("http")));
}

static void add_place(const struct entry *entry, uint64_t usual_port, struct buffer *out)
{
    struct text host = entry->host.length ? entry->host : entry->addr;
    struct address address;
    bool brackets = text_has(host, ':') && address_parse(host, &address);
    buffer_add(out, brackets ? TEXT("[") : TEXT(""));
    buffer_add_printable(out, host.length ? host : TEXT("(unknown)"));
    buffer_add(out, brackets ? TEXT("]") : TEXT(""));
    if (entry->port && entry->port != usual_port) {
        buffer_add_byte(out, ':');
        buffer_add_decimal(out, entry->port);
    }
}

void entry_describe_place(const struct entry *entry, struct buffer *out)
{
    add_place(entry, 0, out);
}

void entry_describe(const struct entry *entry, struct buffer *out)
{
    if (entry->event == EVENT_REQUEST) {
        bool clear = text_equal(entry->proto, TEXT("http"));
        buffer_add_printable(out,
                             entry->request.websocket ? TEXT("WEBSOCKET") : entry->request.method);
        buffer_add(out, clear ? TEXT(" http://") : TEXT(" https://"));
        add_place(entry, clear ? 80 : 443, out);
        buffer_add_printable(out, entry->request.path);
        return;
    }
    add_place(entry, 0, out);
    if (entry->event == EVENT_PACKET && !text_equal(entry->proto, TEXT("tcp"))) {
        buffer_add_byte(out, '/');
        buffer_add_printable(out, entry->proto);
    }
}
