#include "audit/replay.h"

#include "audit/humanize.h"
#include "audit/read/record_query.h"
#include "audit/tally.h"

#include <stdlib.h>

#define FINDING(member) offsetof(struct finding, member)

struct unused {
    struct text text;
    struct text kind;
};

static const struct column judged_columns[] = {
    {"destination", "Destination", COLUMN_CODE, FINDING(what)},
    {"count", "Times", COLUMN_COUNT, FINDING(count)},
    {"reason", "Reason", COLUMN_TEXT, FINDING(reason)},
    {"rule", "Rule", COLUMN_CODE, FINDING(remark)},
    {0},
};

static const struct column unknown_columns[] = {
    {"destination", "Destination", COLUMN_CODE, FINDING(what)},
    {"count", "Times", COLUMN_COUNT, FINDING(count)},
    {"why", "Why", COLUMN_TEXT, FINDING(reason)},
    {0},
};

static const struct column inspected_columns[] = {
    {"destination", "Destination", COLUMN_CODE, FINDING(what)},
    {"count", "Times", COLUMN_COUNT, FINDING(count)},
    {0},
};

static const struct column unused_columns[] = {
    {"kind", "Kind", COLUMN_TEXT, offsetof(struct unused, kind)},
    {"rule", "Rule", COLUMN_CODE, offsetof(struct unused, text)},
    {0},
};

static const struct section outlines[REPLAY_SECTIONS] = {
    {.key = "denied", "Would now be denied", judged_columns},
    {.key = "allowed", "Newly allowed", judged_columns},
    {.key = "unknown", "The log cannot tell", unknown_columns},
    {.key = "inspected", "Newly inspected: clients must trust Postern's CA", inspected_columns},
    {.key = "unused", "Rules that nothing used", unused_columns},
};

static bool mark(struct hashmap *set, struct text key)
{
    return keyed_get(set, key, sizeof(struct text));
}

static bool find(struct replay *replay, enum replay_section kind, const struct entry *entry,
                 const char *reason, const char *rule)
{
    struct finding *finding = findings_add(&replay->findings, kind, entry, reason);
    return finding && finding_remark(finding, text_of(rule));
}

/* A look-up or a connection passes on any rule for its host, which need not be the one in use. */
static bool rule_was_needed(const struct entry *entry, const struct attempt *attempt,
                            struct verdict verdict)
{
    if (!verdict.rule)
        return false;
    bool opened = entry_opens_requests(entry);
    return attempt->request || !verdict_passes(verdict) || (!attempt->lookup && !opened) ||
           text_equal(host_in_rule(verdict.rule), text_of(verdict.rule));
}

static bool replay_passing(struct replay *replay, const struct entry *entry,
                           const struct attempt *attempt, struct verdict verdict)
{
    bool was_denied = entry->decision == DECISION_DENY;
    if (was_denied && entry->reason == REASON_INTERNAL && !attempt->address.version)
        return find(replay, REPLAY_UNKNOWN, entry, "its address is not in this record", NULL);
    if (was_denied)
        return find(replay, REPLAY_ALLOWED, entry, reason_name(verdict.reason), verdict.rule);
    if (entry->event != EVENT_CONNECT || attempt->to.protocol != PROTOCOL_TLS || entry->inspected ||
        !policy_inspects(replay->policy, &attempt->to))
        return true;
    return mark(&replay->hidden, host_text(&attempt->to.host)) &&
           find(replay, REPLAY_INSPECTED, entry, "", NULL) &&
           find(replay, REPLAY_UNKNOWN, entry, "its requests were hidden in a tunnel", NULL);
}

/* A deny rule also applies to a name that is seen on a flow to something else. */
static struct verdict judge_with_sni(const struct replay *replay, const struct entry *entry,
                                     const struct attempt *attempt)
{
    struct verdict verdict = attempt_judge(attempt, replay->policy);
    struct destination seen = attempt->to;
    if (!verdict_passes(verdict) || !entry->sni.length || !host_parse(entry->sni, &seen.host))
        return verdict;
    struct verdict of_name = policy_judge_seen_name(replay->policy, &seen);
    return verdict_passes(of_name) ? verdict : of_name;
}

static bool replay_attempt(struct replay *replay, const struct entry *entry,
                           const struct attempt *attempt)
{
    amount_add(&replay->judged, entry->count);
    if (attempt->request && entry->truncated)
        return find(replay, REPLAY_UNKNOWN, entry, "its path was cut short in the log", NULL);
    struct verdict verdict = judge_with_sni(replay, entry, attempt);
    if (rule_was_needed(entry, attempt, verdict) && !mark(&replay->used, text_of(verdict.rule)))
        return false;
    if (verdict.decision == DECISION_ALLOW)
        return replay_passing(replay, entry, attempt, verdict);
    return entry->decision == DECISION_DENY ||
           find(replay, REPLAY_DENIED, entry, reason_name(verdict.reason), verdict.rule);
}

bool replay_add(void *context, const struct entry *entry, struct error *error)
{
    struct replay *replay = context;
    if (entry->event == EVENT_LOST)
        amount_add(&replay->lost, entry->count);
    if (entry->event == EVENT_DNS && entry->error.length) {
        if (text_equal(entry->error, TEXT("not-found")))
            findings_note_missing(&replay->findings, entry);
        return true;
    }
    if (!entry_depends_on_policy(entry))
        return true;
    struct attempt attempt;
    if (attempt_from_entry(entry, &attempt))
        return replay_attempt(replay, entry, &attempt) || error_memory(error);
    return entry->decision == DECISION_DENY ||
           find(replay, REPLAY_UNKNOWN, entry, "its record is not valid", NULL) ||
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
        struct unused *unused = keyed_get(&replay->unused, text, sizeof *unused);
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
    for (enum replay_section i = 0; i < REPLAY_SECTIONS; i++) {
        replay->sections[i] = outlines[i];
        replay->sections[i].rows = i == REPLAY_UNUSED ? keyed_sorted(&replay->unused, NULL)
                                                      : findings_list(&replay->findings, i, true);
        if (!replay->sections[i].rows)
            return error_memory(error);
    }
    return true;
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < REPLAY_SECTIONS; i++)
        free(replay->sections[i].rows);
    findings_free(&replay->findings);
    hashmap_free(&replay->used, free);
    hashmap_free(&replay->hidden, free);
    hashmap_free(&replay->unused, free);
}
