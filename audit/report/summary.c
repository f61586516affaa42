#include "audit/report/summary.h"

#include "audit/humanize.h"
#include "audit/read/record_query.h"
#include "audit/tally.h"
#include "rules/suggest.h"

#include <stdlib.h>

#define FINDING(member) offsetof(struct finding, member)
#define TOTALS(member) offsetof(struct totals, member)

static const struct column finding_columns[] = {
    {"destination", "Destination", COLUMN_CODE, FINDING(what)},
    {"reason", "Reason", COLUMN_TEXT, FINDING(reason)},
    {"count", "Times", COLUMN_COUNT, FINDING(count)},
    {"per_thousand_runs", "Per 1000 runs", COLUMN_RATE, FINDING(count)},
    {"last", "Last seen", COLUMN_TIME, FINDING(last)},
    {"allow_with", "To allow it", COLUMN_CODE, FINDING(remark)},
    {0},
};

static const struct column destination_columns[] = {
    {"destination", "Destination", COLUMN_CODE, TOTALS(name)},
    {"connections", "Connections", COLUMN_COUNT, TOTALS(connections)},
    {"requests", "Requests", COLUMN_COUNT, TOTALS(requests)},
    {"bytes_in", "In", COLUMN_BYTES, TOTALS(bytes_in)},
    {"bytes_out", "Out", COLUMN_BYTES, TOTALS(bytes_out)},
    {0},
};

static const struct column sandbox_columns[] = {
    {"sandbox", "Sandbox", COLUMN_CODE, TOTALS(name)},
    {"runs", "Runs", COLUMN_COUNT, TOTALS(runs)},
    {"allowed", "Allowed", COLUMN_COUNT, TOTALS(decisions[DECISION_ALLOW])},
    {"audited", "Audited", COLUMN_COUNT, TOTALS(decisions[DECISION_AUDIT])},
    {"denied", "Denied", COLUMN_COUNT, TOTALS(decisions[DECISION_DENY])},
    {"bytes_in", "In", COLUMN_BYTES, TOTALS(bytes_in)},
    {"bytes_out", "Out", COLUMN_BYTES, TOTALS(bytes_out)},
    {0},
};

static const struct section outlines[SUMMARY_SECTIONS] = {
    {.key = "metadata_and_internal",
     "Attempts on metadata and internal addresses",
     finding_columns},
    {.key = "denials", "Denials", finding_columns},
    {.key = "audited", "Let through by audit mode, and denied when enforcing", finding_columns},
    {.key = "destinations", "Destinations, by bytes", destination_columns},
    {.key = "sandboxes", "Sandboxes", sandbox_columns},
};

/* A failed look-up has two records, and counts once. */
static bool is_decision(const struct entry *entry)
{
    return entry->judged && !(entry->event == EVENT_DNS && entry->error.length);
}

static void totals_add(struct totals *totals, const struct entry *entry)
{
    bool passed = entry->judged && entry->decision != DECISION_DENY;
    totals->runs += entry->event == EVENT_START;
    if (is_decision(entry))
        amount_add(&totals->decisions[entry->decision], entry->count);
    if (passed && entry->event == EVENT_CONNECT)
        amount_add(&totals->connections, entry->count);
    if (passed && entry->event == EVENT_REQUEST)
        amount_add(&totals->requests, entry->count);
    if (entry->event == EVENT_CLOSE) {
        amount_add(&totals->bytes_out, entry->bytes_out);
        amount_add(&totals->bytes_in, entry->bytes_in);
    }
}

static bool add_to_sandbox(struct summary *summary, const struct entry *entry)
{
    /* The daemon's own records name no sandbox. */
    if (!entry->sandbox.length)
        return true;
    struct totals *totals = hashmap_get(&summary->sandboxes, entry->sandbox);
    bool full = summary->sandboxes.count >= SUMMARY_SANDBOXES_MAX;
    if (!totals)
        totals = keyed_get(&summary->sandboxes, full ? TEXT("(all others)") : entry->sandbox,
                           sizeof *totals);
    if (totals)
        totals_add(totals, entry);
    return totals;
}

static bool add_to_destination(struct summary *summary, const struct entry *entry)
{
    bool passed = (entry->event == EVENT_CONNECT || entry->event == EVENT_REQUEST) &&
                  entry->decision != DECISION_DENY;
    if (!passed && !(entry->event == EVENT_CLOSE && (entry->bytes_in || entry->bytes_out)))
        return true;
    CLEANUP(buffer_free) struct buffer name = BUFFER(SECTION_ROW_MAX);
    entry_describe_place(entry, &name);
    struct totals *totals =
        name.failed ? NULL : keyed_get(&summary->destinations, buffer_text(&name), sizeof *totals);
    if (totals)
        totals_add(totals, entry);
    return totals;
}

static bool add_advice(struct finding *finding, const struct entry *entry)
{
    CLEANUP(buffer_free) struct buffer flag = BUFFER(ADVICE_LENGTH_MAX);
    struct attempt attempt;
    if (finding->lumped || entry->truncated || entry->reason == REASON_COUNT ||
        !attempt_from_entry(entry, &attempt))
        return finding_remark(finding, TEXT(""));
    struct refusal refusal = {.verdict = verdict_deny(entry->reason),
                              .to = &attempt.to,
                              .request = attempt.request,
                              .address = attempt.address.version ? &attempt.address : NULL};
    bool helps = suggest_flag(&refusal, &flag) && !flag.failed;
    return finding_remark(finding, helps ? buffer_text(&flag) : TEXT(""));
}

static bool add_finding(struct summary *summary, const struct entry *entry)
{
    if (!is_decision(entry) || entry->decision == DECISION_ALLOW)
        return true;
    enum summary_section kind =
        entry->decision == DECISION_DENY ? SECTION_DENIALS : SECTION_AUDITED;
    if (entry->reason == REASON_METADATA || entry->reason == REASON_INTERNAL) {
        kind = SECTION_ALARMS;
        amount_add(&summary->alarms, entry->count);
    }
    const char *reason = entry->reason < REASON_COUNT ? reason_name(entry->reason) : "other";
    struct finding *finding = findings_add(&summary->findings, kind, entry, reason);
    return finding && (finding->remark.data || add_advice(finding, entry));
}

bool summary_add(void *context, const struct entry *entry, struct error *error)
{
    struct summary *summary = context;
    summary->records++;
    if (entry->moment && (!summary->first || entry->moment < summary->first))
        summary->first = entry->moment;
    if (entry->moment > summary->last)
        summary->last = entry->moment;
    if (entry->event == EVENT_LOST)
        amount_add(&summary->lost, entry->count);
    if (entry->moment && is_decision(entry))
        timeline_add(&summary->timeline, entry->moment, entry->decision, entry->count);
    totals_add(&summary->all, entry);
    return (add_to_sandbox(summary, entry) && add_to_destination(summary, entry) &&
            add_finding(summary, entry)) ||
           error_memory(error);
}

static int most_bytes_first(const void *a, const void *b)
{
    const struct totals *first = *(void *const *)a;
    const struct totals *second = *(void *const *)b;
    uint64_t bytes[] = {first->bytes_in + first->bytes_out, second->bytes_in + second->bytes_out};
    if (bytes[0] != bytes[1])
        return bytes[0] > bytes[1] ? -1 : 1;
    return keyed_compare(a, b);
}

static int most_denied_first(const void *a, const void *b)
{
    const struct totals *first = *(void *const *)a;
    const struct totals *second = *(void *const *)b;
    if (first->decisions[DECISION_DENY] != second->decisions[DECISION_DENY])
        return first->decisions[DECISION_DENY] > second->decisions[DECISION_DENY] ? -1 : 1;
    return most_bytes_first(a, b);
}

static void **rows_of(const struct summary *summary, enum summary_section section)
{
    if (section == SECTION_DESTINATIONS)
        return keyed_sorted(&summary->destinations, most_bytes_first);
    if (section == SECTION_SANDBOXES)
        return keyed_sorted(&summary->sandboxes, most_denied_first);
    return findings_list(&summary->findings, section, section == SECTION_AUDITED);
}

bool summary_finish(struct summary *summary, struct error *error)
{
    for (enum summary_section i = 0; i < SUMMARY_SECTIONS; i++) {
        summary->sections[i] = outlines[i];
        summary->sections[i].runs = summary->all.runs;
        summary->sections[i].rows = rows_of(summary, i);
        if (!summary->sections[i].rows)
            return error_memory(error);
    }
    return true;
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < SUMMARY_SECTIONS; i++)
        free(summary->sections[i].rows);
    findings_free(&summary->findings);
    hashmap_free(&summary->destinations, free);
    hashmap_free(&summary->sandboxes, free);
}
