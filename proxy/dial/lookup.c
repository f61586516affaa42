#include "proxy/dial/lookup.h"

#include "proxy/log/decision.h"
#include "proxy/worker.h"
#include "rules/loopback.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

/* A fixed list, so that a sandbox cannot put a label of its own in a query. */
static const char *const services[] = {
    "_mongodb._tcp.",     "_mysql._tcp.",       "_mysqlx._tcp.",
    "_postgresql._tcp.",  "_etcd-client._tcp.", "_etcd-client-ssl._tcp.",
    "_ldap._tcp.",        "_ldaps._tcp.",       "_kerberos._tcp.",
    "_imap._tcp.",        "_imaps._tcp.",       "_submission._tcp.",
    "_submissions._tcp.", "_xmpp-client._tcp.", "_xmpps-client._tcp.",
    "_sip._tcp.",         "_sips._tcp.",
};

unsigned lookup_kind_of(uint16_t type, struct text prefix)
{
    for (unsigned i = 0; type == DNS_TYPE_SRV && i < ARRAY_LENGTH(services); i++)
        if (text_equal(prefix, text_of(services[i])))
            return LOOKUP_SRV_FIRST + i;
    return type == DNS_TYPE_TXT && !prefix.length ? LOOKUP_TXT : LOOKUP_ADDRESSES;
}

static void lookup_ask_records(struct lookup *lookup, struct sandbox *sandbox,
                               const struct host *name)
{
    bool is_srv = lookup->kind >= LOOKUP_SRV_FIRST;
    char spelled[2 * NAME_LENGTH_MAX];
    struct host asked;
    INVARIANT(lookup->kind < LOOKUP_SRV_FIRST + ARRAY_LENGTH(services));
    (void)snprintf(spelled, sizeof spelled, "%s%s",
                   is_srv ? services[lookup->kind - LOOKUP_SRV_FIRST] : "", name->text);
    if (policy_allows_raw_tcp(sandbox->policy, name) && host_parse(text_of(spelled), &asked))
        dns_cache_ask_records(&sandbox->pins, &asked, is_srv ? DNS_TYPE_SRV : DNS_TYPE_TXT,
                              &lookup->request);
    else
        lookup->request.answer = (struct answer){.detail = "the look-up is no longer allowed"};
}

static const struct answer *lookup_fail(struct lookup *lookup, const char *detail)
{
    lookup->phase = LOOKUP_ASKING;
    lookup->request.answer = (struct answer){.detail = detail};
    return &lookup->request.answer;
}

static bool lookup_log(struct sandbox *sandbox, const struct host *name)
{
    struct entry entry = {.event = EVENT_DNS,
                          .verdict = policy_judge_name(sandbox->policy, name),
                          .to = &(struct destination){.host = *name}};
    return entry_write(sandbox, &entry) && verdict_passes(entry.verdict);
}

const struct answer *lookup_step(struct lookup *lookup, struct sandbox *sandbox,
                                 const struct host *name, struct task *owner)
{
    struct journal *journal = &sandbox->worker->journal;
    if (lookup->phase == LOOKUP_NEW) {
        if (!lookup->by_parent && lookup->kind == LOOKUP_ADDRESSES &&
            dns_cache_find(&sandbox->pins, name, &lookup->request.answer)) {
            lookup->phase = LOOKUP_ASKING;
            return &lookup->request.answer;
        }
        if (!lookup->logged && !lookup_log(sandbox, name))
            return lookup_fail(lookup, "the look-up was not allowed");
        lookup->mark = journal_mark(journal);
        lookup->phase = LOOKUP_LOGGING;
    }
    if (lookup->phase == LOOKUP_LOGGING) {
        enum journal_progress progress = journal_await(journal, lookup->mark, owner);
        if (progress == JOURNAL_PENDING)
            return NULL;
        if (progress == JOURNAL_FAILED)
            return lookup_fail(lookup, "the log cannot be written");
        if (sandbox->cut || !verdict_passes(policy_judge_name(sandbox->policy, name)))
            return lookup_fail(lookup, "the look-up is no longer allowed");
        lookup->phase = LOOKUP_ASKING;
        lookup->request.owner = owner;
        if (lookup->by_parent)
            lookup->request.answer = (struct answer){.kind = ANSWER_FOUND};
        else if (lookup->kind != LOOKUP_ADDRESSES)
            lookup_ask_records(lookup, sandbox, name);
        else
            dns_cache_ask(&sandbox->pins, name, &lookup->request);
    }
    return list_linked(&lookup->request.link) ? NULL : &lookup->request.answer;
}

bool lookup_own_loopback(const struct sandbox *sandbox, const struct host *name,
                         struct own_loopback *loopback)
{
    const struct address *addresses;
    size_t count = network_find_local(&sandbox->worker->network, name, &addresses);
    *loopback = (struct own_loopback){0};
    if (host_is_loopback(name))
        loopback->v6 = address_from_bytes(AF_INET6, &in6addr_loopback);
    for (size_t i = 0; i < count; i++) {
        const struct address *address = &addresses[i];
        struct address *first = address->version == 4 ? &loopback->v4 : &loopback->v6;
        if (!address_is_loopback(address) || policy_opens_loopback(sandbox->policy, name, address))
            return false;
        if (!first->version)
            *first = *address;
    }
    return count > 0;
}

void lookup_cancel(struct lookup *lookup)
{
    list_remove(&lookup->request.link);
    free(lookup->request.records);
    lookup->request.records = NULL;
}

void lookup_describe_failure(const struct sandbox *sandbox, const struct host *name,
                             const struct answer *answer, struct error *words)
{
    const char *advice = "";
    if (answer->kind == ANSWER_NOT_FOUND && !text_has(host_text(name), '.'))
        advice = "; no search domain is tried, so use the full name";
    else if (network_parent_for(&sandbox->worker->network, name, 0, NULL))
        advice = "; if only the parent proxy can resolve it, add --parent-dial unresolved";
    if (answer->kind == ANSWER_NOT_FOUND)
        error_set(words, "the name has no address%s", advice);
    else
        error_set(words, "the look-up failed: %s%s", answer->detail, advice);
}
