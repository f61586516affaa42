#include "audit/read/record_query.h"

#include "rules/addr_class.h"
#include "rules/url.h"

static bool record_host(const struct log_record *record, struct host *host)
{
    struct text text = record->host.length ? record->host : record->addr;
    struct address address;
    if (!address_parse(text, &address))
        return host_parse(text, host);
    host_from_address(&address, host);
    return true;
}

static bool record_protocol(const struct log_record *record, enum protocol *protocol)
{
    return protocol_parse(record->proto, protocol) &&
           (record->event != EVENT_REQUEST || *protocol != PROTOCOL_TCP);
}

bool record_query_init(const struct log_record *record, struct record_query *query)
{
    query->request = record->event == EVENT_REQUEST ? &record->request : NULL;
    query->to.port = (uint16_t)record->port;
    query->to.protocol = PROTOCOL_TCP;
    if (record->port > UINT16_MAX || !record_host(record, &query->to.host))
        return false;
    if (!address_parse(record->addr, &query->address))
        query->address = query->to.host.address;
    query->internal =
        record->reason == REASON_INTERNAL ||
        (query->address.version && address_classify(&query->address) == ADDRESS_INTERNAL);
    query->lookup = record->event == EVENT_DNS;
    if (query->lookup)
        return !query->to.host.address.version;
    if (!record->port || !record_protocol(record, &query->to.protocol))
        return false;
    /* A refused packet never got to speak. */
    if (record->event == EVENT_PACKET)
        query->to.protocol = protocol_of_port(query->to.port);
    return true;
}

bool log_record_depends_on_policy(const struct log_record *record)
{
    if (!record->judged)
        return false;
    switch (record->reason) {
    case REASON_NO_RULE:
    case REASON_RULE:
    case REASON_DENY_RULE:
    case REASON_METADATA:
    case REASON_INTERNAL:
    case REASON_WRONG_PROTOCOL:
        return true;
    case REASON_COUNT:
        return record->decision != DECISION_DENY;
    default:
        return false;
    }
}

struct verdict record_query_judge_rules(const struct record_query *query,
                                        const struct policy *policy)
{
    if (query->request)
        return policy_judge_request(policy, &query->to, query->request);
    if (!query->lookup)
        return policy_judge_connection(policy, &query->to);
    return policy_judge_name(policy, &query->to.host);
}

struct verdict record_query_judge(const struct record_query *query, const struct policy *policy)
{
    struct verdict verdict = record_query_judge_rules(query, policy);
    if (verdict.decision == DECISION_DENY || !query->address.version)
        return verdict;
    struct verdict at = policy_judge_address(policy, &query->to, &query->address, query->internal);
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
