#include "audit/read/record_query.h"

#include "rules/addr_class.h"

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
    if (!host_parse(record->sni, &query->sni))
        query->sni.length = 0;
    query->internal =
        record->reason == REASON_INTERNAL ||
        (query->address.version && address_classify(&query->address) == ADDRESS_INTERNAL);
    query->lookup = record->event == EVENT_DNS;
    if (query->lookup)
        return !query->to.host.address.version;
    if (!record->port || !record_protocol(record, &query->to.protocol))
        return false;
    /* A refused packet carried no data, so its protocol is guessed from the port. */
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
    case REASON_ASK_RULE:
    case REASON_METADATA:
    case REASON_INTERNAL:
    case REASON_WRONG_PROTOCOL:
    case REASON_PROVIDER_FETCH:
        return true;
    case REASON_COUNT:
        return record->decision != DECISION_DENY;
    default:
        return false;
    }
}

struct gates_result record_query_judge(const struct record_query *query,
                                       const struct policy *policy)
{
    struct gates_input input = {
        .to = &query->to,
        .is_lookup = query->lookup,
        .seen = query->sni.length ? &query->sni : NULL,
        .request = query->request,
        .request_is_parsed = true,
        .address = query->address.version ? &query->address : NULL,
        .address_is_own = query->internal,
    };
    return gates_judge(policy, &input);
}

struct text host_in_rule(const char *rule)
{
    struct text host = text_of(rule);
    if (text_has(host, ' '))
        text_split(&host, ' ');
    if (text_starts(text_skip(host, text_find(host, ':')), TEXT("://")))
        host = text_skip(host, text_find(host, ':') + 3);
    host = text_split(&host, ' ');
    host = text_split(&host, '/');
    return text_split(&host, ':');
}
