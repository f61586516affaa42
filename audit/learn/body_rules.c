#include "audit/learn/body_rules.h"

#include "audit/tally.h"
#include "rules/suggest.h"

#define BODY_RULE_LENGTH_MAX 1024

bool record_has_read_body(const struct log_record *record)
{
    return record->request.api != API_NONE && text_equal(record->request.method, TEXT("POST"));
}

bool body_rules_add(struct hashmap *rules, const struct log_record *record,
                    const struct destination *to, bool *noted)
{
    struct request_info request = record->request;
    bool is_least = request.action.kind == ACTION_NONE || action_is_housekeeping(request.action);
    *noted = !record->truncated && !record->hides_action;
    /* git's probe passes under the rule of the push that follows it. */
    if (!*noted || (is_least && request.api == API_GIT))
        return true;
    if (is_least)
        request.action = request.api == API_MCP ? (struct action){ACTION_METHOD, TEXT("ping")}
                                                : (struct action){ACTION_TOOL, TEXT("none")};
    CLEANUP(buffer_free) struct buffer key = BUFFER(2 * ADVICE_LENGTH_MAX);
    *noted = suggest_rule(to, &request, &key) && buffer_length(&key) <= BODY_RULE_LENGTH_MAX;
    if (!*noted)
        return true;
    buffer_add_byte(&key, '\0');
    buffer_add(&key, request.path);
    *noted = rules->count < BODY_RULES_MAX || hashmap_get(rules, buffer_text(&key));
    if (key.failed || !*noted)
        return !key.failed;
    struct body_rule *rule = tally_get(rules, buffer_text(&key), sizeof *rule);
    if (!rule)
        return false;
    rule->path = rule->key;
    rule->rule = text_split(&rule->path, '\0');
    rule->api = request.api;
    rule->is_least = is_least;
    rule->passed |= record->decision != DECISION_DENY;
    rule->records++;
    return true;
}

bool body_rule_is_implied(const struct body_rule *rule, const struct body_rule *other)
{
    return rule->is_least && other && other->passed && other->api == rule->api &&
           text_equal(other->path, rule->path);
}
