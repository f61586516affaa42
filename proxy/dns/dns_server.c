#include "proxy/dns/dns_server.h"

#include "ipc/fake_ip.h"
#include "monitor/dns_attempts.h"
#include "proxy/log/decision.h"
#include "proxy/log/deny_message.h"
#include "proxy/sandbox/quota.h"
#include "proxy/worker.h"

/* A stand-in never changes, but a new policy should be felt soon, and seen in the log. */
#define STAND_IN_TTL 60

static bool is_lasting(struct verdict denial)
{
    return denial.reason != REASON_LIMIT && denial.reason != REASON_CUT;
}

static bool is_left_to_parent(const struct question *question, const struct sandbox *sandbox)
{
    return network_parent_for(&sandbox->worker->network, &question->name, 0, NULL) ==
           PARENT_UNRESOLVED;
}

static bool question_log(const struct question *question, struct sandbox *sandbox,
                         struct entry entry)
{
    struct destination to = {.host = question->name};
    struct dns_name spelled;
    entry.event = EVENT_DNS;
    entry.to = &to;
    if (question->name.length && !entry.uncounted)
        entry.uncounted = dns_attempts_add(
            &sandbox->dns_attempts, &question->query, &question->name, entry.verdict,
            verdict_passes(entry.verdict) || !is_lasting(entry.verdict));
    if (!question->name.length && question->query.labels_length)
        entry.unparsed = dns_query_name(&question->query, &spelled);
    return entry_write(sandbox, &entry);
}

static enum dns_code question_deny(const struct question *question, struct sandbox *sandbox,
                                   struct verdict verdict, const char *detail)
{
    /* Clients try reverse look-ups, and do well without an answer. */
    bool quiet = verdict.reason == REASON_UNSUPPORTED;
    question_log(question, sandbox,
                 (struct entry){.verdict = verdict, .detail = detail, .quiet = quiet});
    if (question->query.fault)
        return question->query.fault;
    return is_lasting(verdict) ? DNS_NXDOMAIN : DNS_SERVFAIL;
}

/* A query such as SRV _http._tcp.NAME, which apt sends, is about NAME (RFC 8552). */
static void question_strip_prefix(struct question *question)
{
    struct text rest = host_text(&question->name);
    struct host name;
    if (question->query.type == DNS_TYPE_A || question->query.type == DNS_TYPE_AAAA)
        return;
    while (text_starts(rest, TEXT("_")))
        text_split(&rest, '.');
    question->has_prefix =
        rest.length < question->name.length && host_parse(rest, &name) && !name.address.version;
    struct text prefix = text_head(host_text(&question->name), question->name.length - rest.length);
    question->lookup.kind = lookup_kind_of(question->query.type, prefix);
    if (question->has_prefix)
        question->name = name;
    else if (prefix.length)
        question->lookup.kind = LOOKUP_ADDRESSES;
}

/* Leaves the name empty if the query is not for a host name. */
static void question_read_name(struct question *question)
{
    struct dns_name spelled;
    if (question->query.fault ||
        !host_parse(dns_query_name(&question->query, &spelled), &question->name) ||
        question->name.address.version) {
        question->name = (struct host){0};
        return;
    }
    question_strip_prefix(question);
}

/* TXT and SRV are looked up only where a client of a raw TCP service may need them. */
static void question_limit_kind(struct question *question, struct sandbox *sandbox)
{
    const char *obstacle = NULL;
    if (question->lookup.kind == LOOKUP_ADDRESSES)
        return;
    if (!policy_allows_raw_tcp(sandbox->policy, &question->name))
        obstacle = "that needs a rule for a raw TCP port of the name, as in tcp://NAME:PORT";
    else if (is_left_to_parent(question, sandbox))
        obstacle = "--parent-dial unresolved sends no DNS queries";
    if (obstacle && question->query.type == DNS_TYPE_SRV) {
        struct error warning;
        error_set(&warning, "SRV records of %s were not looked up: %s", question->name.text,
                  obstacle);
        notice_warning(sandbox, warning.message, warning.message);
    }
    if (obstacle)
        question->lookup.kind = LOOKUP_ADDRESSES;
}

/* DNS_NOERROR if the name may be looked up. Every outcome is logged. */
static enum dns_code question_judge(struct question *question, struct sandbox *sandbox)
{
    if (!question->name.length)
        return question_deny(question, sandbox, verdict_deny(REASON_BAD_REQUEST),
                             "the query is not for a host name");
    struct text name = host_text(&question->name);
    /* The client also asks for the name without this domain, and that query is the one judged. */
    if (text_ends(name, TEXT("." GATEWAY_SEARCH_DOMAIN)))
        return DNS_NXDOMAIN;
    if (question->query.class != DNS_CLASS_IN || text_ends(name, TEXT(".in-addr.arpa")) ||
        text_ends(name, TEXT(".ip6.arpa")))
        return question_deny(question, sandbox, verdict_deny(REASON_UNSUPPORTED),
                             "only forward look-ups are answered");
    struct verdict verdict = policy_judge_name(sandbox->policy, &question->name);
    if (!verdict_passes(verdict))
        return question_deny(question, sandbox, verdict, NULL);
    struct objection objection = quota_check(sandbox);
    if (objection.raised)
        return question_deny(question, sandbox, verdict_deny(objection.reason), objection.detail);
    question->lookup.logged = true;
    question_limit_kind(question, sandbox);
    struct entry entry = {.verdict = verdict};
    if (question->lookup.kind != LOOKUP_ADDRESSES)
        entry.detail = question->query.type == DNS_TYPE_SRV ? "SRV" : "TXT";
    if (!question_log(question, sandbox, entry))
        return DNS_SERVFAIL;
    return question->has_prefix && question->lookup.kind == LOOKUP_ADDRESSES ? DNS_NXDOMAIN
                                                                             : DNS_NOERROR;
}

static void question_fail(const struct question *question, struct sandbox *sandbox,
                          const struct answer *answer, struct buffer *out)
{
    bool absent = answer->kind == ANSWER_NOT_FOUND;
    /* Clients probe for TXT and SRV records, so their absence is no failure. */
    if (absent && question->lookup.kind != LOOKUP_ADDRESSES) {
        dns_write_empty(out, &question->query, DNS_NXDOMAIN);
        return;
    }
    struct error words;
    lookup_describe_failure(sandbox, &question->name, answer, &words);
    question_log(question, sandbox,
                 (struct entry){.verdict = policy_judge_name(sandbox->policy, &question->name),
                                .error = absent ? "not-found" : "failed",
                                .detail = words.message,
                                .uncounted = true});
    dns_write_empty(out, &question->query, absent ? DNS_NXDOMAIN : DNS_SERVFAIL);
}

static void question_answer(const struct question *question, struct sandbox *sandbox,
                            struct buffer *out)
{
    struct address stand_in;
    if (question->lookup.request.records)
        dns_write_records(out, &question->query, question->lookup.request.records, STAND_IN_TTL,
                          question->over_tcp ? DNS_TCP_ANSWER_MAX : DNS_ANSWER_MAX);
    else if (question->query.type != DNS_TYPE_A)
        dns_write_empty(out, &question->query, DNS_NOERROR);
    else if (stand_ins_assign(sandbox->stand_ins, &question->name, &stand_in))
        dns_write_address(out, &question->query, &stand_in, STAND_IN_TTL);
    else
        dns_write_empty(out, &question->query,
                        question_deny(question, sandbox, verdict_deny(REASON_LIMIT),
                                      "no stand-in address is left, or none can be saved"));
}

/* Like an entry in the sandbox's own hosts file, this leads nowhere outside and is not logged. */
static bool question_answer_loopback(const struct question *question, const struct sandbox *sandbox,
                                     struct buffer *out)
{
    const struct dns_query *query = &question->query;
    struct own_loopback loopback;
    if (!question->name.length || query->class != DNS_CLASS_IN ||
        !lookup_own_loopback(sandbox, &question->name, &loopback) ||
        policy_judge_name(sandbox->policy, &question->name).reason == REASON_DENY_RULE)
        return false;
    if (query->type == DNS_TYPE_A && loopback.v4.version)
        dns_write_address(out, query, &loopback.v4, STAND_IN_TTL);
    else if (query->type == DNS_TYPE_AAAA && loopback.v6.version)
        dns_write_address(out, query, &loopback.v6, STAND_IN_TTL);
    else
        dns_write_empty(out, query, DNS_NOERROR);
    return true;
}

bool question_step(struct question *question, struct sandbox *sandbox, struct task *owner,
                   struct buffer *out)
{
    if (!question->judged) {
        question->judged = true;
        question_read_name(question);
        if (question_answer_loopback(question, sandbox, out))
            return true;
        enum dns_code code = question_judge(question, sandbox);
        if (code != DNS_NOERROR) {
            dns_write_empty(out, &question->query, code);
            return true;
        }
    }
    if (!is_left_to_parent(question, sandbox)) {
        const struct answer *answer =
            lookup_step(&question->lookup, sandbox, &question->name, owner);
        if (!answer)
            return false;
        if (answer->kind != ANSWER_FOUND) {
            question_fail(question, sandbox, answer, out);
            return true;
        }
    }
    question_answer(question, sandbox, out);
    return true;
}

void question_turn_away(struct question *question, struct sandbox *sandbox, const char *detail,
                        struct buffer *out)
{
    question_read_name(question);
    dns_write_empty(out, &question->query,
                    question_deny(question, sandbox, verdict_deny(REASON_LIMIT), detail));
}

void question_cancel(struct question *question)
{
    lookup_cancel(&question->lookup);
}

void question_log_noise(struct sandbox *sandbox)
{
    entry_write(sandbox, &(struct entry){.event = EVENT_DNS,
                                         .verdict = verdict_deny(REASON_BAD_REQUEST),
                                         .detail = "what was sent to port 53 is not a DNS query"});
}
