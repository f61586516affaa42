#include "audit/read/log_record.h"

#include "audit/record.h"
#include "audit/rfc3339.h"
#include "base/json.h"
#include "rules/conditions.h"

#include <errno.h>
#include <string.h>

enum record_field_type {
    FIELD_TEXT,
    FIELD_NUMBER,
    FIELD_FLAG,
};

#define FIELD(key, type, member) \
    { \
        key, FIELD_##type, offsetof(struct log_record, member) \
    }

/* The commonest first. */
static const struct record_field {
    const char *key;
    enum record_field_type type;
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
    FIELD("flow", NUMBER, flow),
    FIELD("request", NUMBER, request_number),
    FIELD("status", NUMBER, status),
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
    FIELD("program", TEXT, program),
    FIELD("pid", NUMBER, pid),
    FIELD("api", TEXT, api),
    FIELD("ref", TEXT, ref),
    FIELD("delete", FLAG, deletes),
    FIELD("tool", TEXT, tool),
    FIELD("mcp_method", TEXT, mcp_method),
    FIELD("secret", TEXT, secret),
    FIELD("scrubbed", TEXT, scrubbed),
    FIELD("sni", TEXT, sni),
    FIELD("via", TEXT, via),
    FIELD("detail", TEXT, detail),
    FIELD("error", TEXT, error),
    FIELD("truncated", FLAG, truncated),
    FIELD("mode", TEXT, mode),
    FIELD("inspect", FLAG, inspect),
    FIELD("action", TEXT, action),
    FIELD("preset", TEXT, preset),
    FIELD("publish", TEXT, publish),
    FIELD("exit_status", NUMBER, exit_status),
    FIELD("run_ms", NUMBER, run_ms),
    FIELD("policy_sha256", TEXT, policy_sha256),
};

static struct text string_of(const json_t *value)
{
    return (struct text){json_string_value(value), json_string_length(value)};
}

static void record_set(struct log_record *record, const char *key, const json_t *value)
{
    const struct record_field *field = fields;
    while (field->key[0] != key[0] || strcmp(field->key, key) != 0)
        if (++field == fields + ARRAY_LENGTH(fields))
            return;
    void *member = (char *)record + field->offset;
    double number = json_number_value(value);
    if (field->type == FIELD_TEXT)
        *(struct text *)member = string_of(value);
    else if (field->type == FIELD_FLAG)
        *(bool *)member = json_is_true(value);
    else if (json_is_number(value) && number >= 0 && number < (double)INT64_MAX)
        *(uint64_t *)member = (uint64_t)number;
}

static void interpret_action(struct log_record *record)
{
    enum request_api api = api_parse(record->api);
    struct action action = {0};
    if (api == API_GIT && record->ref.length)
        action =
            (struct action){record->deletes ? ACTION_DELETE_REF : ACTION_UPDATE_REF, record->ref};
    else if ((api == API_MCP || api == API_INFERENCE) && record->tool.length)
        action = (struct action){ACTION_TOOL, record->tool};
    else if (api == API_MCP && record->mcp_method.length)
        action = (struct action){ACTION_METHOD, record->mcp_method};
    bool is_named =
        action.kind == ACTION_METHOD ? action_is_standard_method(action) : action_is_valid(action);
    record->request.api = api;
    record->request.action = is_named ? action : (struct action){0};
    record->hides_action = action.kind != ACTION_NONE && !is_named;
}

static void record_interpret(struct log_record *record)
{
    interpret_action(record);
    record->event = log_event_parse(record->event_name);
    if (!rfc3339_parse(record->time, &record->time_ms))
        record->time_ms = 0;
    record->judged = record->decision_name.length > 0 &&
                     !text_equal(record->decision_name, TEXT(LOG_DECISION_DEFERRED));
    if (!decision_parse(record->decision_name, &record->decision))
        record->decision = DECISION_DENY;
    if (!record->judged || !reason_parse(record->reason_name, &record->reason))
        record->reason = REASON_COUNT;
}

bool log_record_parse(struct text line, struct log_record *record)
{
    /* Without JSON_DECODE_INT_AS_REAL, an integer beyond 64 bits makes the line unreadable. */
    *record = (struct log_record){
        .count = 1, .json = json_from_text(line, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL)};
    if (!record->json)
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (record->json, key, value)
        record_set(record, key, value);
    value = json_object_get(record->json, "labels");
    record->labels = json_is_object(value) ? value : NULL;
    record_interpret(record);
    if (record->version <= RECORD_VERSION && record->event_name.length)
        return true;
    log_record_free(record);
    errno = EINVAL;
    return false;
}

void log_record_free(struct log_record *record)
{
    json_decref(record->json);
    record->json = NULL;
}

bool log_record_is_of(const struct log_record *record, const char *sandbox)
{
    return text_equal(record->sandbox, text_of(sandbox)) ||
           text_equal(record->id, text_of(sandbox));
}

struct text log_record_label(const struct log_record *record, struct text key)
{
    return string_of(json_object_getn(record->labels, key.data, key.length));
}

bool log_record_process(const struct log_record *record, struct process_info *process)
{
    if (!record->program.length)
        return false;
    const json_t *parents = json_object_get(record->json, "parents");
    *process = (struct process_info){.pid = (uint32_t)record->pid};
    process_add_name(process, record->program);
    for (size_t i = 0; i < size_min(json_array_size(parents), PROCESS_PARENTS_MAX); i++)
        process_add_name(process, string_of(json_array_get(parents, i)));
    return true;
}

bool log_record_opens_requests(const struct log_record *record)
{
    return record->event == EVENT_CONNECT && record->decision != DECISION_DENY &&
           (record->inspected || text_equal(record->proto, TEXT("http")));
}

static void add_destination(const struct log_record *record, uint64_t usual_port,
                            struct buffer *out)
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
    add_destination(record, 0, out);
}

void log_record_describe(const struct log_record *record, struct buffer *out)
{
    if (record->event == EVENT_REQUEST) {
        bool clear = text_equal(record->proto, TEXT("http"));
        buffer_add_printable(out, record->request.websocket ? TEXT("WEBSOCKET")
                                                            : record->request.method);
        buffer_add(out, clear ? TEXT(" http://") : TEXT(" https://"));
        add_destination(record, clear ? 80 : 443, out);
        buffer_add_printable(out, record->request.path);
        conditions_format_action(record->request.action, out);
        return;
    }
    add_destination(record, 0, out);
    if (record->event == EVENT_PACKET && !text_equal(record->proto, TEXT("tcp"))) {
        buffer_add_byte(out, '/');
        buffer_add_printable(out, record->proto);
    }
}

void log_record_describe_labels(const struct log_record *record, struct buffer *out)
{
    const char *separator = "";
    const char *key;
    json_t *value;
    json_object_foreach (record->labels, key, value) {
        buffer_add(out, text_of(separator));
        buffer_add_printable(out, text_of(key));
        buffer_add_byte(out, '=');
        buffer_add_printable(out, string_of(value));
        separator = " ";
    }
}
