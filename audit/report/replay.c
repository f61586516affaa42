#include "audit/report/replay.h"

#include "audit/read/record_query.h"
#include "audit/tally.h"

#include <stdlib.h>

#define FINDING(member) offsetof(struct finding, member)

struct unused_rule {
    struct text text;
    struct text kind;
};

static const struct table_column judged_columns[] = {
    {"destination", "Destination", COLUMN_CODE, .offset = FINDING(what)},
    {"count", "Times", COLUMN_COUNT, .offset = FINDING(count)},
    {"reason", "Reason", COLUMN_TEXT, .offset = FINDING(reason)},
    {"rule", "Rule", COLUMN_CODE, .offset = FINDING(note)},
    {0},
};

static const struct table_column unknown_columns[] = {
    {"destination", "Destination", COLUMN_CODE, .offset = FINDING(what)},
    {"count", "Times", COLUMN_COUNT, .offset = FINDING(count)},
    {"why", "Why", COLUMN_TEXT, .offset = FINDING(reason)},
    {0},
};

static const struct table_column inspected_columns[] = {
    {"destination", "Destination", COLUMN_CODE, .offset = FINDING(what)},
    {"count", "Times", COLUMN_COUNT, .offset = FINDING(count)},
    {0},
};

static const struct table_column unused_columns[] = {
    {"kind", "Kind", COLUMN_TEXT, .offset = offsetof(struct unused_rule, kind)},
    {"rule", "Rule", COLUMN_CODE, .offset = offsetof(struct unused_rule, text)},
    {0},
};

static const struct report_table table_headings[REPLAY_TABLES] = {
    {.key = "denied", "Would now be denied", judged_columns},
    {.key = "allowed", "Newly allowed", judged_columns},
    {.key = "unknown", "The log cannot tell", unknown_columns},
    {.key = "inspected", "Newly inspected: clients must trust Postern's CA", inspected_columns},
    {.key = "unused", "Rules that nothing used", unused_columns},
};

static bool mark(struct hashmap *set, struct text key)
{
    return tally_get(set, key, sizeof(struct text));
}

static bool find(struct replay *replay, enum replay_table kind, const struct log_record *record,
                 const char *reason, const char *rule)
{
    struct finding *finding = findings_add(&replay->findings, kind, record, reason);
    return finding && finding_set_note(finding, text_of(rule));
}

/*
 * A look-up or connection matches any rule for its host, so that does not show a path rule in use.
 */
static bool rule_was_needed(const struct log_record *record, const struct record_query *query,
                            struct verdict verdict)
{
    if (!verdict.rule)
        return false;
    bool opened = log_record_opens_requests(record);
    return query->request || !verdict_passes(verdict) || (!query->lookup && !opened) ||
           text_equal(host_in_rule(verdict.rule), text_of(verdict.rule));
}

static bool replay_passing(struct replay *replay, const struct log_record *record,
                           const struct record_query *query, struct gates_result result)
{
    struct verdict verdict = result.verdict;
    bool was_denied = record->decision == DECISION_DENY;
    if (was_denied && record->reason == REASON_INTERNAL && !query->address.version)
        return find(replay, REPLAY_UNKNOWN, record, "its address is not in this record", NULL);
    if (was_denied)
        return find(replay, REPLAY_ALLOWED, record, reason_name(verdict.reason), verdict.rule);
    if (record->event != EVENT_CONNECT || record->inspected || !result.inspected)
        return true;
    return mark(&replay->hidden, host_text(&query->to.host)) &&
           find(replay, REPLAY_INSPECTED, record, "", NULL) &&
           find(replay, REPLAY_UNKNOWN, record, "its requests were hidden in a tunnel", NULL);
}

static bool replay_attempt(struct replay *replay, const struct log_record *record,
                           const struct record_query *query)
{
    tally_add(&replay->judged, record->count);
    if (query->request && record->truncated)
        return find(replay, REPLAY_UNKNOWN, record, "its path was cut short in the log", NULL);
    struct gates_result result = record_query_judge(query, replay->policy);
    struct verdict verdict = result.verdict;
    if (rule_was_needed(record, query, verdict) && !mark(&replay->used, text_of(verdict.rule)))
        return false;
    enum request_api api = query->request && verdict.reason != REASON_DENY_RULE
                               ? policy_body_api(replay->policy, &query->to, query->request)
                               : API_NONE;
    if (api != API_NONE && api != query->request->api)
        return find(replay, REPLAY_UNKNOWN, record, "its body was not read", NULL);
    if (api != API_NONE && record->hides_action)
        return find(replay, REPLAY_UNKNOWN, record, "its method is not in the log", NULL);
    if (verdict.decision == DECISION_ALLOW)
        return replay_passing(replay, record, query, result);
    return record->decision == DECISION_DENY ||
           find(replay, REPLAY_DENIED, record, reason_name(verdict.reason), verdict.rule);
}

bool replay_add(void *context, const struct log_record *record, struct error *error)
{
    struct replay *replay = context;
    if (record->event == EVENT_LOST)
        tally_add(&replay->lost, record->count);
    if (record->event == EVENT_DNS && record->error.length) {
        if (text_equal(record->error, TEXT("not-found")))
            findings_note_missing(&replay->findings, record);
        return true;
    }
    if (!log_record_depends_on_policy(record))
        return true;
    struct record_query query;
    if (record_query_init(record, &query))
        return replay_attempt(replay, record, &query) || error_memory(error);
    return record->decision == DECISION_DENY ||
           find(replay, REPLAY_UNKNOWN, record, "its record is not valid", NULL) ||
           error_memory(error);
}

static bool rule_may_be_used(const struct replay *replay, const struct rule_summary *rule)
{
    return hashmap_get(&replay->used, text_of(rule->text)) ||
           hashmap_get(&replay->hidden, host_in_rule(rule->text));
}

/* A preset counts as one rule. */
static bool find_unused(struct replay *replay)
{
    struct rule_summary rule;
    for (size_t position = 0; policy_next_rule(replay->policy, &position, &rule);)
        if (rule.preset && rule_may_be_used(replay, &rule) &&
            !mark(&replay->used, text_of(rule.preset)))
            return false;
    for (size_t position = 0; policy_next_rule(replay->policy, &position, &rule);) {
        struct text text = text_of(rule.preset ? rule.preset : rule.text);
        if (hashmap_get(&replay->used, text) || rule_may_be_used(replay, &rule))
            continue;
        struct unused_rule *unused = tally_get(&replay->unused, text, sizeof *unused);
        if (!unused)
            return false;
        unused->kind = text_of(rule.preset ? "preset" : rule.denies ? "deny" : "allow");
    }
    return true;
}

bool replay_finish(struct replay *replay, struct error *error)
{
    if (!find_unused(replay))
        return error_memory(error);
    for (enum replay_table i = 0; i < REPLAY_TABLES; i++) {
        replay->tables[i] = table_headings[i];
        replay->tables[i].rows = i == REPLAY_UNUSED ? tally_sorted(&replay->unused, NULL)
                                                    : findings_list(&replay->findings, i, true);
        if (!replay->tables[i].rows)
            return error_memory(error);
    }
    return true;
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < REPLAY_TABLES; i++)
        free(replay->tables[i].rows);
    findings_free(&replay->findings);
    hashmap_free(&replay->used, free);
    hashmap_free(&replay->hidden, free);
    hashmap_free(&replay->unused, free);
}
