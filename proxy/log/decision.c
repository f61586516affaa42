#include "proxy/log/decision.h"

#include "proxy/log/deny_message.h"
#include "proxy/sandbox/sandbox.h"

static const char *const event_names[] = {
    [EVENT_DNS] = "dns",
    [EVENT_CONNECT] = "connect",
    [EVENT_REQUEST] = "request",
    [EVENT_PACKET] = "packet",
};

static void add_destination(struct record *record, const struct entry *entry)
{
    const struct destination *to = entry->to;
    bool is_packet = entry->event == EVENT_PACKET;
    if (to && to->host.length && !(is_packet && to->host.address.version))
        record_text(record, "host", host_text(&to->host));
    else if (entry->unparsed.length)
        record_text(record, "host", text_head(entry->unparsed, NAME_LENGTH_MAX));
    if (to && (to->port || is_packet)) {
        record_number(record, "port", to->port);
        record_string(record, "proto",
                      is_packet ? entry->packet_protocol : protocol_name(to->protocol));
    }
    if (entry->address && entry->address->version)
        record_string(record, "addr", address_format(entry->address).text);
}

static void add_fields(struct record *record, const struct entry *entry)
{
    const struct request_info *request = entry->request;
    if (entry->flow)
        record_number(record, "flow", entry->flow);
    if (entry->request_id)
        record_number(record, "request", entry->request_id);
    record_string(record, "decision", decision_name(entry->verdict.decision));
    record_string(record, "reason", reason_name(entry->verdict.reason));
    add_destination(record, entry);
    record_string(record, "via", entry->via);
    record_string(record, "parent", entry->parent);
    record_flag(record, "inspected", entry->inspected);
    record_flag(record, "ech", entry->ech);
    record_string(record, "error", entry->error);
    if (request) {
        record_text(record, "method", text_head(request->method, 64));
        record_flag(record, "websocket", request->websocket);
        record_flag(record, "body", request->has_body);
        record_flag(record, "override", request->overrides_method);
    }
    record_string(record, "secret", entry->secret);
    if (entry->sni.length)
        record_text(record, "sni", entry->sni);
    record_string(record, "rule", entry->verdict.rule);
    record_string(record, "detail", entry->detail);
    if (request)
        record_text(record, "path", request->path);
}

static void tally(struct ledger *ledger, const struct entry *entry, uint64_t count)
{
    ledger->lookups += entry->event == EVENT_DNS ? count : 0;
    ledger->requests += entry->event == EVENT_REQUEST ? count : 0;
    ledger->packets += entry->event == EVENT_PACKET ? count : 0;
    ledger->allowed += entry->verdict.decision == DECISION_ALLOW ? count : 0;
    ledger->audited += entry->verdict.decision == DECISION_AUDIT ? count : 0;
    if (!verdict_passes(entry->verdict)) {
        ledger->denied += count;
        ledger->denied_for[entry->verdict.reason] += count;
    }
}

static bool entry_record(struct sandbox *sandbox, const struct entry *entry, uint64_t count)
{
    struct scribe *scribe = &sandbox->scribe;
    const char *event = event_names[entry->event];
    bool folds = entry->event == EVENT_DNS || entry->event == EVENT_PACKET;
    bool denied = !verdict_passes(entry->verdict);
    struct record record = scribe_begin(scribe, event);
    size_t fields = buffer_length(record.out);
    add_fields(&record, entry);
    if (folds && scribe_fold(scribe, &record, event, fields, count))
        return true;
    if (denied &&
        !scribe_admit_denial(scribe, &record, entry->verdict.reason, count, sandbox->limits.log))
        return false;
    if (folds)
        scribe_remember(scribe, event, fields);
    if (count > 1 || (count == 0 && !entry->error))
        record_number(&record, "count", count);
    scribe->journal->urgent = true;
    bool kept = scribe_end(scribe, &record);
    if (!entry->quiet && (denied || entry->error))
        notice_entry(sandbox, entry);
    return kept;
}

bool entry_write(struct sandbox *sandbox, const struct entry *entry)
{
    uint64_t count = entry->uncounted ? 0 : entry->count ? entry->count : 1;
    tally(sandbox->ledger, entry, count);
    bool kept = entry_record(sandbox, entry, count);
    if (!verdict_passes(entry->verdict) && policy_cuts_on(sandbox->policy, entry->verdict.reason))
        sandbox_auto_cut(sandbox, entry->verdict.reason);
    return kept;
}

void response_write(struct sandbox *sandbox, const struct response_summary *summary)
{
    struct record record = scribe_begin(&sandbox->scribe, "response");
    record_number(&record, "flow", summary->flow);
    record_number(&record, "request", summary->request_id);
    if (summary->status)
        record_number(&record, "status", summary->status);
    record_string(&record, "error", summary->error);
    record_number(&record, "bytes_out", summary->bytes_out);
    record_number(&record, "bytes_in", summary->bytes_in);
    record_number(&record, "duration_ms", summary->duration_ms);
    scribe_end(&sandbox->scribe, &record);
}
