#include "audit/read/record_query.h"

#include "rules/addr_class.h"
#include "rules/url.h"

static bool entry_host(const struct entry *entry, struct host *host)
{
    struct text text = entry->host.length ? entry->host : entry->addr;
    struct address address;
    if (!address_parse(text, &address))
        return host_parse(text, host);
    host_from_address(&address, host);
    return true;
}

static bool entry_protocol(const struct entry *entry, enum protocol *protocol)
{
    return protocol_parse(entry->proto, protocol) &&
           (entry->event != EVENT_REQUEST || *protocol != PROTOCOL_TCP);
}

bool attempt_from_entry(const struct entry *entry, struct attempt *attempt)
{
    attempt->request = entry->event == EVENT_REQUEST ? &entry->request : NULL;
    attempt->to.port = (uint16_t)entry->port;
    attempt->to.protocol = PROTOCOL_TCP;
    if (entry->port > UINT16_MAX || !entry_host(entry, &attempt->to.host))
        return false;
    if (!address_parse(entry->addr, &attempt->address))
        attempt->address = attempt->to.host.address;
    attempt->internal =
        entry->reason == REASON_INTERNAL ||
        (attempt->address.version && address_classify(&attempt->address) == ADDRESS_INTERNAL);
    attempt->lookup = entry->event == EVENT_DNS;
    if (attempt->lookup)
        return !attempt->to.host.address.version;
    if (!entry->port || !entry_protocol(entry, &attempt->to.protocol))
        return false;
    /* A refused packet never got to speak. */
    if (entry->event == EVENT_PACKET)
        attempt->to.protocol = protocol_of_port(attempt->to.port);
    return true;
}

bool entry_depends_on_policy(const struct entry *entry)
{
    if (!entry->judged)
        return false;
    switch (entry->reason) {
    case REASON_NO_RULE:
    case REASON_RULE:
    case REASON_DENY_RULE:
    case REASON_METADATA:
    case REASON_INTERNAL:
    case REASON_WRONG_PROTOCOL:
        return true;
    case REASON_COUNT:
        return entry->decision != DECISION_DENY;
    default:
        return false;
    }
}

struct verdict attempt_judge_rules(const struct attempt *attempt, const struct policy *policy)
{
    if (attempt->request)
        return policy_judge_request(policy, &attempt->to, attempt->request);
    if (!attempt->lookup)
        return policy_judge_connection(policy, &attempt->to);
    return policy_judge_name(policy, &attempt->to.host);
}

struct verdict attempt_judge(const struct attempt *attempt, const struct policy *policy)
{
    struct verdict verdict = attempt_judge_rules(attempt, policy);
    if (verdict.decision == DECISION_DENY || !attempt->address.version)
        return verdict;
    struct verdict at =
        policy_judge_address(policy, &attempt->to, &attempt->address, attempt->internal);
    return verdict_passes(at) ? verdict : at;
}

struct text host_in_rule(const char *rule)
{
    struct text host = text_of(rule);
    if (text_has(host, ' '))
        text_split(&host, ' ');
    if (text_starts(text_skip(host, text_find(host, ':')), TEXT("://")))
        host = text_skip(host, text_find(host, ':') + 3);
    host = text_split(&host, '/');
    return text_split(&host, ':');
}
