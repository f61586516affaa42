#include "audit/report/summary.h"

#include "audit/read/record_query.h"
#include "audit/tally.h"
#include "rules/suggest.h"

#include <inttypes.h>
#include <stdlib.h>

/* Each width is a multiple of the previous one, so that an old step falls within one new step. */
static uint64_t next_width(uint64_t width)
{
    static const uint64_t widths[] = {100,     500,      1000,     5000,     10000,
                                      30000,   60000,    300000,   600000,   1800000,
                                      3600000, 10800000, 21600000, 43200000, 86400000};
    for (size_t i = 0; i < ARRAY_LENGTH(widths); i++)
        if (widths[i] > width)
            return widths[i];
    return width * 2;
}

static struct timeline_step *step_at(struct timeline *timeline, uint64_t time_ms)
{
    return &timeline->steps[(time_ms - timeline->steps[0].start) / timeline->width];
}

static void timeline_span(struct timeline *timeline, uint64_t first, uint64_t last)
{
    const struct timeline old = *timeline;
    uint64_t width = old.width ? old.width : next_width(0);
    while (last / width - first / width >= TIMELINE_STEPS)
        width = next_width(width);
    *timeline = (struct timeline){.width = width, .length = last / width - first / width + 1};
    for (size_t i = 0; i < timeline->length; i++)
        timeline->steps[i].start = (first / width + i) * width;
    for (size_t i = 0; i < old.length; i++)
        for (size_t d = 0; d <= DECISION_AUDIT; d++)
            tally_add(&step_at(timeline, old.steps[i].start)->decisions[d],
                      old.steps[i].decisions[d]);
}

void timeline_add(struct timeline *timeline, uint64_t time_ms, enum decision decision,
                  uint64_t count)
{
    if (timeline->length == 0)
        timeline_span(timeline, time_ms, time_ms);
    uint64_t first = timeline->steps[0].start;
    uint64_t last = timeline->steps[timeline->length - 1].start;
    if (time_ms < first)
        timeline_span(timeline, time_ms, last);
    else if (time_ms >= last + timeline->width)
        timeline_span(timeline, first, time_ms);
    tally_add(&step_at(timeline, time_ms)->decisions[decision], count);
}

#define FINDING(member) offsetof(struct finding, member)
#define TOTALS(member) offsetof(struct report_totals, member)

static const struct table_column finding_columns[] = {
    {"destination", "Destination", COLUMN_CODE, .offset = FINDING(what)},
    {"reason", "Reason", COLUMN_TEXT, .offset = FINDING(reason)},
    {"count", "Times", COLUMN_COUNT, .offset = FINDING(count)},
    {"per_thousand_runs", "Per 1000 runs", COLUMN_RATE, .offset = FINDING(count)},
    {"last", "Last seen", COLUMN_TIME, .offset = FINDING(last_ms)},
    {"sandboxes", "Sandbox", COLUMN_CODE, .format = finding_format_sandboxes},
    {"programs", "Program", COLUMN_CODE, .format = finding_format_programs, .is_optional = true},
    {"allow_with", "To allow it", COLUMN_CODE, .offset = FINDING(note)},
    {0},
};

static const struct table_column destination_columns[] = {
    {"destination", "Destination", COLUMN_CODE, .offset = TOTALS(name)},
    {"connections", "Connections", COLUMN_COUNT, .offset = TOTALS(connections)},
    {"open_flows", "Still open", COLUMN_COUNT, .offset = TOTALS(open_flows)},
    {"requests", "Requests", COLUMN_COUNT, .offset = TOTALS(requests)},
    {"failed_requests", "Failed", COLUMN_COUNT, .offset = TOTALS(failed_requests)},
    {"bytes_in", "In", COLUMN_BYTES, .offset = TOTALS(bytes_in)},
    {"bytes_out", "Out", COLUMN_BYTES, .offset = TOTALS(bytes_out)},
    {0},
};

static const struct table_column sandbox_columns[] = {
    {"sandbox", "Sandbox", COLUMN_CODE, .offset = TOTALS(name)},
    {"runs", "Runs", COLUMN_COUNT, .offset = TOTALS(runs)},
    {"allowed", "Allowed", COLUMN_COUNT, .offset = TOTALS(decisions[DECISION_ALLOW])},
    {"audited", "Audited", COLUMN_COUNT, .offset = TOTALS(decisions[DECISION_AUDIT])},
    {"denied", "Denied", COLUMN_COUNT, .offset = TOTALS(decisions[DECISION_DENY])},
    {"bytes_in", "In", COLUMN_BYTES, .offset = TOTALS(bytes_in)},
    {"bytes_out", "Out", COLUMN_BYTES, .offset = TOTALS(bytes_out)},
    {0},
};

static const struct report_table table_headings[SUMMARY_TABLES] = {
    {.key = "metadata_and_internal",
     "Attempts on metadata and internal addresses",
     finding_columns},
    {.key = "denials", "Denials", finding_columns},
    {.key = "audited", "Let through by audit mode, and denied when enforcing", finding_columns},
    {.key = "destinations", "Destinations, by bytes", destination_columns},
    {.key = "sandboxes", "Sandboxes", sandbox_columns},
};

/* A failed look-up has two records, and counts once. */
static bool is_decision(const struct log_record *record)
{
    return record->judged && !(record->event == EVENT_DNS && record->error.length);
}

static void totals_add(struct report_totals *totals, const struct log_record *record)
{
    bool passed = record->judged && record->decision != DECISION_DENY;
    totals->runs += record->event == EVENT_START;
    if (is_decision(record))
        tally_add(&totals->decisions[record->decision], record->count);
    if (passed && record->event == EVENT_CONNECT)
        tally_add(&totals->connections, record->count);
    if (passed && record->event == EVENT_REQUEST)
        tally_add(&totals->requests, record->count);
    if (record->event == EVENT_CLOSE) {
        tally_add(&totals->bytes_out, record->bytes_out);
        tally_add(&totals->bytes_in, record->bytes_in);
    }
}

static struct report_totals *sandbox_totals(struct summary *summary, struct text name)
{
    struct report_totals *totals = hashmap_get(&summary->sandboxes, name);
    bool full = summary->sandboxes.count >= SUMMARY_SANDBOXES_MAX;
    return totals
               ? totals
               : tally_get(&summary->sandboxes, full ? TEXT("(all others)") : name, sizeof *totals);
}

static bool add_to_sandbox(struct summary *summary, const struct log_record *record)
{
    /* The daemon's own records name no sandbox. */
    if (!record->sandbox.length)
        return true;
    struct report_totals *totals = sandbox_totals(summary, record->sandbox);
    if (totals)
        totals_add(totals, record);
    return totals;
}

/*
 * A flow of which the `connect` or the `close` record has not been read yet. Either can come first,
 * since rotated logs may be given in any order. A `response` names only its flow, not its host.
 */
struct pending_flow {
    struct text key;
    struct report_totals *destination, *sandbox; /* NULL until known */
    bool connected, closed;
    uint64_t failed_requests, bytes_out, bytes_in; /* of its responses */
};

static bool track_flow(struct summary *summary, const struct log_record *record,
                       struct report_totals *destination)
{
    if (!record->flow || record->event == EVENT_REQUEST)
        return true;
    CLEANUP(buffer_free) struct buffer key = BUFFER(TABLE_ROW_MAX);
    buffer_format(&key, "%" PRIu64 " %.*s", record->flow, TEXT_ARGUMENTS(record->id));
    struct pending_flow *flow =
        key.failed ? NULL : tally_get(&summary->flows, buffer_text(&key), sizeof *flow);
    if (!flow)
        return false;
    if (record->event == EVENT_RESPONSE) {
        flow->failed_requests += record->error.length || record->status >= 400;
        tally_add(&flow->bytes_out, record->bytes_out);
        tally_add(&flow->bytes_in, record->bytes_in);
        return true;
    }
    flow->destination = destination ? destination : flow->destination;
    flow->sandbox = record->sandbox.length ? sandbox_totals(summary, record->sandbox) : NULL;
    flow->connected |= record->event == EVENT_CONNECT;
    flow->closed |= record->event == EVENT_CLOSE;
    if (flow->connected && flow->closed) {
        flow->destination->failed_requests += flow->failed_requests;
        free(hashmap_remove(&summary->flows, flow->key));
    }
    return true;
}

/* A flow with no `close` has moved at least the bytes of its finished requests. */
static void add_open_flows(struct summary *summary)
{
    size_t position = 0;
    for (const struct pending_flow *flow; (flow = hashmap_next(&summary->flows, &position));) {
        if (!flow->destination)
            continue;
        flow->destination->failed_requests += flow->failed_requests;
        struct report_totals *sums[] = {&summary->all, flow->destination, flow->sandbox};
        for (size_t i = 0; !flow->closed && i < ARRAY_LENGTH(sums) && sums[i]; i++) {
            sums[i]->open_flows++;
            tally_add(&sums[i]->bytes_out, flow->bytes_out);
            tally_add(&sums[i]->bytes_in, flow->bytes_in);
        }
    }
}

static bool add_to_destination(struct summary *summary, const struct log_record *record)
{
    bool passed = (record->event == EVENT_CONNECT || record->event == EVENT_REQUEST) &&
                  record->decision != DECISION_DENY;
    bool closes = record->event == EVENT_CLOSE;
    if (!passed && !(closes && (record->bytes_in || record->bytes_out)))
        return (!closes && record->event != EVENT_RESPONSE) || track_flow(summary, record, NULL);
    CLEANUP(buffer_free) struct buffer name = BUFFER(TABLE_ROW_MAX);
    log_record_describe_destination(record, &name);
    struct report_totals *totals =
        name.failed ? NULL : tally_get(&summary->destinations, buffer_text(&name), sizeof *totals);
    if (totals)
        totals_add(totals, record);
    return totals && track_flow(summary, record, totals);
}

static bool add_advice(struct finding *finding, const struct log_record *record)
{
    CLEANUP(buffer_free) struct buffer flag = BUFFER(ADVICE_LENGTH_MAX);
    struct record_query query;
    if (finding->aggregated || record->truncated || record->hides_action ||
        record->reason == REASON_COUNT || !record_query_init(record, &query))
        return finding_set_note(finding, TEXT(""));
    struct refusal refusal = {.verdict = verdict_deny(record->reason),
                              .to = &query.to,
                              .request = query.request,
                              .address = query.address.version ? &query.address : NULL};
    bool helps = suggest_flag(&refusal, &flag) && !flag.failed;
    return finding_set_note(finding, helps ? buffer_text(&flag) : TEXT(""));
}

static bool add_finding(struct summary *summary, const struct log_record *record)
{
    if (!is_decision(record) || record->decision == DECISION_ALLOW)
        return true;
    enum summary_table kind = record->decision == DECISION_DENY ? SUMMARY_DENIALS : SUMMARY_AUDITED;
    if (record->reason == REASON_METADATA || record->reason == REASON_INTERNAL) {
        kind = SUMMARY_ALARMS;
        tally_add(&summary->alarms, record->count);
    } else if (record->count == 0 && record->request.action.kind == ACTION_NONE) {
        return true;
    }
    const char *reason = record->reason < REASON_COUNT ? reason_name(record->reason) : "other";
    struct finding *finding = findings_add(&summary->findings, kind, record, reason);
    summary->names_programs |= record->program.length > 0;
    return finding && program_set_add(&finding->programs, record) &&
           findings_add_sandbox(&summary->findings, finding, record) &&
           (finding->note.data || add_advice(finding, record));
}

bool summary_add(void *context, const struct log_record *record, struct error *error)
{
    struct summary *summary = context;
    summary->records++;
    if (record->time_ms && (!summary->first || record->time_ms < summary->first))
        summary->first = record->time_ms;
    if (record->time_ms > summary->last)
        summary->last = record->time_ms;
    if (record->event == EVENT_LOST)
        tally_add(&summary->lost, record->count);
    if (record->time_ms && is_decision(record))
        timeline_add(&summary->timeline, record->time_ms, record->decision, record->count);
    totals_add(&summary->all, record);
    return (add_to_sandbox(summary, record) && add_to_destination(summary, record) &&
            add_finding(summary, record)) ||
           error_memory(error);
}

static int most_bytes_first(const void *a, const void *b)
{
    const struct report_totals *first = *(void *const *)a;
    const struct report_totals *second = *(void *const *)b;
    uint64_t bytes[] = {first->bytes_in + first->bytes_out, second->bytes_in + second->bytes_out};
    if (bytes[0] != bytes[1])
        return bytes[0] > bytes[1] ? -1 : 1;
    return tally_compare(a, b);
}

static int most_denied_first(const void *a, const void *b)
{
    const struct report_totals *first = *(void *const *)a;
    const struct report_totals *second = *(void *const *)b;
    if (first->decisions[DECISION_DENY] != second->decisions[DECISION_DENY])
        return first->decisions[DECISION_DENY] > second->decisions[DECISION_DENY] ? -1 : 1;
    return most_bytes_first(a, b);
}

static void **rows_of(const struct summary *summary, enum summary_table table)
{
    if (table == SUMMARY_DESTINATIONS)
        return tally_sorted(&summary->destinations, most_bytes_first);
    if (table == SUMMARY_SANDBOXES)
        return tally_sorted(&summary->sandboxes, most_denied_first);
    return findings_list(&summary->findings, table, table == SUMMARY_AUDITED);
}

bool summary_finish(struct summary *summary, struct error *error)
{
    add_open_flows(summary);
    for (enum summary_table i = 0; i < SUMMARY_TABLES; i++) {
        summary->tables[i] = table_headings[i];
        summary->tables[i].runs = summary->all.runs;
        summary->tables[i].shows_optional = summary->names_programs;
        summary->tables[i].rows = rows_of(summary, i);
        if (!summary->tables[i].rows)
            return error_memory(error);
    }
    return true;
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < SUMMARY_TABLES; i++)
        free(summary->tables[i].rows);
    findings_free(&summary->findings);
    hashmap_free(&summary->destinations, free);
    hashmap_free(&summary->sandboxes, free);
    hashmap_free(&summary->flows, free);
}
