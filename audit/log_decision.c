#include "audit/log_decision.h"

const char *parent_dial_name(enum parent_dial dial)
{
    static const char *const names[PARENT_DIAL_COUNT] = {NULL, "address", "name", "unresolved"};
    return names[dial];
}

static void add_destination(struct record *record, const struct log_decision *decision)
{
    const struct destination *to = &decision->to;
    bool is_packet = decision->event == EVENT_PACKET;
    if (to->host.length && !(is_packet && to->host.address.version))
        record_text(record, "host", host_text(&to->host));
    else if (decision->unparsed.length)
        record_text(record, "host", text_head(decision->unparsed, NAME_LENGTH_MAX));
    if (to->port || is_packet) {
        record_number(record, "port", to->port);
        record_string(record, "proto",
                      is_packet ? decision->packet_protocol : protocol_name(to->protocol));
    }
    if (decision->address.version)
        record_string(record, "addr", address_format(&decision->address).text);
}

static void add_action(struct record *record, struct action action)
{
    if (action_is_ref(action))
        record_text(record, "ref", action.name);
    else if (action.kind == ACTION_TOOL)
        record_text(record, "tool", action.name);
    else if (action.kind == ACTION_METHOD)
        record_text(record, "mcp_method",
                    action_is_standard_method(action) ? action.name : TEXT("other"));
    record_flag(record, "delete", action.kind == ACTION_DELETE_REF);
}

void record_add_decision(struct record *record, const struct log_decision *decision)
{
    const struct request_info *request = &decision->request;
    if (decision->flow)
        record_number(record, "flow", decision->flow);
    if (decision->request_id)
        record_number(record, "request", decision->request_id);
    /* Without a decision, no reader counts a redial as another attempt. */
    if (decision->event != EVENT_REDIAL)
        record_string(record, "decision",
                      decision->is_deferred ? LOG_DECISION_DEFERRED
                                            : decision_name(decision->verdict.decision));
    record_string(record, "reason", reason_name(decision->verdict.reason));
    add_destination(record, decision);
    record_string(record, "via", decision->via);
    record_string(record, "parent", parent_dial_name(decision->parent));
    record_flag(record, "inspected", decision->inspected);
    record_flag(record, "ech", decision->ech);
    record_string(record, "error", decision->error);
    if (request->method.length)
        record_text(record, "method", text_head(request->method, 64));
    record_flag(record, "websocket", request->websocket);
    record_flag(record, "body", request->has_body);
    record_flag(record, "override", request->overrides_method);
    record_string(record, "api", api_name(request->api));
    add_action(record, request->action);
    record_string(record, "secret", decision->secret);
    record_add_process(record, decision->process);
    if (decision->sni.length)
        record_text(record, "sni", decision->sni);
    record_string(record, "rule", decision->verdict.rule);
    record_string(record, "detail", decision->detail);
    if (request->method.length)
        record_text(record, "path", request->path);
}

void record_add_close(struct record *record, const struct log_close *close)
{
    record_number(record, "flow", close->flow);
    record_text(record, "host", host_text(&close->to.host));
    record_number(record, "port", close->to.port);
    record_string(record, "proto", protocol_name(close->to.protocol));
    record_number(record, "bytes_out", close->bytes_out);
    record_number(record, "bytes_in", close->bytes_in);
    record_number(record, "duration_ms", close->duration_ms);
    record_string(record, "why", close->why);
}

void record_add_response(struct record *record, const struct log_response *response)
{
    record_number(record, "flow", response->flow);
    record_number(record, "request", response->request_id);
    if (response->status)
        record_number(record, "status", response->status);
    record_string(record, "error", response->error);
    record_string(record, "scrubbed", response->scrubbed);
    record_number(record, "bytes_out", response->bytes_out);
    record_number(record, "bytes_in", response->bytes_in);
    record_number(record, "duration_ms", response->duration_ms);
}
