#include "monitor/lookup.h"

#include "monitor/dns_attempts.h"
#include "rules/gates.h"
#include "rules/loopback.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#define NO_STAND_IN "no stand-in address is left, or none can be saved"

/* A fixed list, so that a sandbox cannot put a label of its own in a query. */
static const char *const services[] = {
    "_mongodb._tcp.",     "_mysql._tcp.",       "_mysqlx._tcp.",
    "_postgresql._tcp.",  "_etcd-client._tcp.", "_etcd-client-ssl._tcp.",
    "_ldap._tcp.",        "_ldaps._tcp.",       "_kerberos._tcp.",
    "_imap._tcp.",        "_imaps._tcp.",       "_submission._tcp.",
    "_submissions._tcp.", "_xmpp-client._tcp.", "_xmpps-client._tcp.",
    "_sip._tcp.",         "_sips._tcp.",
};

struct lookup_call {
    struct proxy_call call;
    struct lookup lookup;
    struct host name;
    uint16_t type;
    const char *records_prefix; /* set if TXT ("") or SRV records are looked up, not addresses */
    bool answered;              /* `reply` waits only for an attempt to write the log */
    struct monitor_reply reply;
};

static const struct dns_result *lookup_fail(struct lookup *lookup, const char *detail)
{
    lookup->state = LOOKUP_ASKING;
    lookup->request.result = (struct dns_result){.detail = detail};
    return &lookup->request.result;
}

static void lookup_await_log(struct lookup *lookup, struct proxy_call *call)
{
    lookup->state = LOOKUP_LOGGING;
    log_await_written(&call->log_wait, call->sandbox->log.queue, &call->task);
}

static void ask_records(struct lookup *lookup, struct monitor_sandbox *sandbox,
                        const struct host *name, const char *prefix)
{
    char spelled[2 * NAME_LENGTH_MAX];
    struct host asked;
    (void)snprintf(spelled, sizeof spelled, "%s%s", prefix, name->text);
    if (policy_allows_raw_tcp(sandbox->policy, name) && host_parse(text_of(spelled), &asked))
        dns_cache_ask_records(&sandbox->dns_cache, &asked, prefix[0] ? DNS_TYPE_SRV : DNS_TYPE_TXT,
                              &lookup->request);
    else
        lookup_fail(lookup, "the look-up is no longer allowed");
}

static struct verdict lookup_judge(const struct lookup *lookup,
                                   const struct monitor_sandbox *sandbox, const struct host *name)
{
    const struct policy *policy = sandbox->policy;
    return policy_judge_name(
        lookup->is_approved ? policy_approve_connection(policy, PROTOCOL_TCP) : policy, name);
}

/* The only way to the resolver for a sandbox's name. */
static const struct dns_result *lookup_ask(struct lookup *lookup, struct proxy_call *call,
                                           const struct host *name, const char *records_prefix)
{
    struct monitor_sandbox *sandbox = call->sandbox;
    if (lookup->state == LOOKUP_LOGGING) {
        if (call->log_wait.progress == LOG_PENDING)
            return NULL;
        if (call->log_wait.progress != LOG_DONE)
            return lookup_fail(lookup, "the log cannot be written");
        if (sandbox->cut || !verdict_passes(lookup_judge(lookup, sandbox, name)))
            return lookup_fail(lookup, "the look-up is no longer allowed");
        lookup->state = LOOKUP_ASKING;
        lookup->request.owner = &call->task;
        if (lookup->by_parent)
            lookup->request.result = (struct dns_result){.kind = DNS_RESULT_FOUND};
        else if (records_prefix)
            ask_records(lookup, sandbox, name, records_prefix);
        else
            dns_cache_ask(&sandbox->dns_cache, name, &lookup->request);
    }
    return list_linked(&lookup->request.link) ? NULL : &lookup->request.result;
}

static struct log_decision judge_name(const struct monitor_sandbox *sandbox,
                                      const struct host *name)
{
    return (struct log_decision){
        .event = EVENT_DNS, .verdict = policy_judge_name(sandbox->policy, name), .to.host = *name};
}

const struct dns_result *lookup_step(struct lookup *lookup, struct proxy_call *call,
                                     const struct host *name)
{
    struct monitor_sandbox *sandbox = call->sandbox;
    if (lookup->state != LOOKUP_NEW)
        return lookup_ask(lookup, call, name, NULL);
    if (!lookup->by_parent && dns_cache_find(&sandbox->dns_cache, name, &lookup->request.result)) {
        lookup->state = LOOKUP_ASKING;
        return &lookup->request.result;
    }
    struct log_decision decision = {
        .event = EVENT_DNS, .verdict = lookup_judge(lookup, sandbox, name), .to.host = *name};
    decision.socket = call->socket;
    if (!monitor_log_decision(sandbox, &decision))
        return lookup_fail(lookup, "the look-up was not allowed");
    lookup_await_log(lookup, call);
    return NULL;
}

void lookup_cancel(struct lookup *lookup)
{
    list_remove(&lookup->request.link);
    free(lookup->request.records);
    *lookup = (struct lookup){0};
}

const char *lookup_describe_failure(const struct monitor_sandbox *sandbox, const struct host *name,
                                    const struct dns_result *result, struct error *detail)
{
    bool absent = result->kind == DNS_RESULT_NOT_FOUND;
    const char *advice = "";
    if (absent && !text_has(host_text(name), '.'))
        advice = "; no search domain is tried, so use the full name";
    else if (host_net_parent_for(&sandbox->monitor->network, name, NULL))
        advice = "; if only the parent proxy can resolve it, add --parent-dial unresolved";
    if (absent)
        error_set(detail, "the name has no address%s", advice);
    else
        error_set(detail, "the look-up failed: %s%s", result->detail, advice);
    return absent ? "not-found" : "failed";
}

/*
 * True if the name means the sandbox itself: on the host it has only loopback addresses, and the
 * policy opens none of them. Like an entry in the sandbox's own hosts file, that is not logged.
 */
static bool find_own_loopback(const struct monitor_sandbox *sandbox,
                              const struct lookup_request *request, struct address *found)
{
    const struct host *name = &request->name;
    const struct address *addresses;
    size_t count = host_net_find_local(&sandbox->monitor->network, name, &addresses);
    uint8_t version = request->type == DNS_TYPE_A ? 4 : request->type == DNS_TYPE_AAAA ? 6 : 0;
    *found = (struct address){0};
    if (version == 6 && host_is_loopback(name))
        *found = address_from_bytes(AF_INET6, &in6addr_loopback);
    for (size_t i = 0; i < count; i++) {
        if (!address_is_loopback(&addresses[i]) ||
            policy_opens_loopback(sandbox->policy, name, &addresses[i]))
            return false;
        if (!found->version && addresses[i].version == version)
            *found = addresses[i];
    }
    return count && policy_judge_name(sandbox->policy, name).reason != REASON_DENY_RULE;
}

/* TXT and SRV are looked up only where a client of a raw TCP service may need them. */
static const char *choose_records_prefix(struct monitor_sandbox *sandbox,
                                         const struct lookup_request *request, bool by_parent)
{
    const char *prefix = request->type == DNS_TYPE_TXT && !request->prefix.length ? "" : NULL;
    for (size_t i = 0; request->type == DNS_TYPE_SRV && i < ARRAY_LENGTH(services); i++)
        if (text_equal(request->prefix, text_of(services[i])))
            prefix = services[i];
    if (!prefix)
        return NULL;
    const char *obstacle = by_parent ? "--parent-dial unresolved sends no DNS queries" : NULL;
    if (!policy_allows_raw_tcp(sandbox->policy, &request->name))
        obstacle = "that needs a rule for a raw TCP port of the name, as in tcp://NAME:PORT";
    if (obstacle && prefix[0]) {
        struct error warning;
        error_set(&warning, "SRV records of %s were not looked up: %s", request->name.text,
                  obstacle);
        monitor_warn(sandbox, warning.message, warning.message);
    }
    return obstacle ? NULL : prefix;
}

static void lookup_call_end(struct proxy_call *call)
{
    lookup_cancel(&CONTAINER_OF(call, struct lookup_call, call)->lookup);
    proxy_call_end(call);
}

static void answer_after_log(struct lookup_call *served, struct verdict verdict, const char *error)
{
    struct proxy_call *call = &served->call;
    served->answered = true;
    served->reply.verdict = verdict;
    served->reply.error = error;
    log_await_attempt(&call->log_wait, &call->sandbox->monitor->log, &call->task);
}

static bool assign_fake_ip(struct lookup_call *served)
{
    struct monitor_sandbox *sandbox = served->call.sandbox;
    monitor_begin_writing(sandbox->monitor);
    bool assigned = fake_ips_assign(&sandbox->fake_ips, sandbox->ledger_fd, &served->name,
                                    &served->reply.address);
    monitor_end_writing(sandbox->monitor);
    return assigned;
}

static void conclude(struct lookup_call *served, const struct dns_result *result)
{
    struct monitor_sandbox *sandbox = served->call.sandbox;
    struct log_decision decision = judge_name(sandbox, &served->name);
    decision.socket = served->call.socket;
    struct error detail;
    if (result->kind != DNS_RESULT_FOUND) {
        decision.error = lookup_describe_failure(sandbox, &served->name, result, &detail);
        decision.detail = detail.message;
        decision.uncounted = true;
        /* Clients probe for TXT and SRV records, so their absence is no failure. */
        if (!served->records_prefix || result->kind != DNS_RESULT_NOT_FOUND)
            monitor_log_decision(sandbox, &decision);
    } else if (served->type == DNS_TYPE_A && !assign_fake_ip(served)) {
        decision.verdict = verdict_deny(REASON_LIMIT);
        decision.detail = NO_STAND_IN;
        monitor_log_decision(sandbox, &decision);
    }
    answer_after_log(served, decision.verdict, decision.error);
}

static void lookup_call_run(struct task *task)
{
    struct lookup_call *served = CONTAINER_OF(task, struct lookup_call, call.task);
    const struct dns_records *records = served->lookup.request.records;
    if (served->answered) {
        served->reply.records = (struct text){(const char *)records, records ? sizeof *records : 0};
        monitor_reply(served->call.sandbox, &served->reply, -1);
        lookup_call_end(&served->call);
        return;
    }
    const struct dns_result *result =
        lookup_ask(&served->lookup, &served->call, &served->name, served->records_prefix);
    if (result)
        conclude(served, result);
}

/* `served` is NULL if there was no memory for it. */
static struct verdict judge_and_log(struct lookup_call *served, struct monitor_sandbox *sandbox,
                                    const struct lookup_request *request)
{
    struct log_decision decision = judge_name(sandbox, &request->name);
    decision.socket = request->socket;
    bool admitted = monitor_admit(sandbox, &decision);
    if (admitted && !served) {
        decision.verdict = verdict_deny(REASON_LIMIT);
        decision.detail = "the monitor is out of memory";
    } else if (admitted) {
        served->records_prefix = choose_records_prefix(sandbox, request, served->lookup.by_parent);
        if (served->records_prefix)
            decision.detail = served->records_prefix[0] ? "SRV" : "TXT";
    }
    decision.uncounted = dns_attempts_add(&sandbox->dns_attempts, request, decision.verdict);
    bool passes = monitor_log_decision(sandbox, &decision);
    return passes || !admitted ? decision.verdict : verdict_deny(REASON_LIMIT);
}

/* The client gets a stand-in and connects, and the connection is what a person is asked about. */
static void defer(struct lookup_call *served, const struct lookup_request *request)
{
    struct monitor_sandbox *sandbox = served->call.sandbox;
    struct log_decision decision = judge_name(sandbox, &served->name);
    struct log_decision admission = {
        .event = EVENT_DNS, .verdict.decision = DECISION_ALLOW, .to = decision.to};
    if (monitor_admit(sandbox, &admission) && served->type == DNS_TYPE_A &&
        !assign_fake_ip(served)) {
        admission.verdict = verdict_deny(REASON_LIMIT);
        admission.detail = NO_STAND_IN;
    }
    decision.socket = admission.socket = request->socket;
    decision.is_deferred = decision.uncounted = decision.quiet = true;
    monitor_log_decision(sandbox, verdict_passes(admission.verdict) ? &decision : &admission);
    answer_after_log(served, admission.verdict, request->prefix.length ? "not-found" : NULL);
}

void lookup_serve(struct monitor_sandbox *sandbox, uint32_t id,
                  const struct lookup_request *request)
{
    struct monitor_reply reply = {id, {DECISION_ALLOW, REASON_RULE, NULL}, .is_own_address = true};
    if (find_own_loopback(sandbox, request, &reply.address)) {
        monitor_reply(sandbox, &reply, -1);
        return;
    }
    struct lookup_call *served = malloc(sizeof *served);
    if (served) {
        *served =
            (struct lookup_call){.name = request->name, .type = request->type, .reply.id = id};
        served->lookup.by_parent = host_net_parent_for(&sandbox->monitor->network, &request->name,
                                                       NULL) == PARENT_UNRESOLVED;
        proxy_call_begin(&served->call, sandbox, id, lookup_call_run, lookup_call_end);
        served->call.socket = request->socket;
    }
    if (served && gates_name_needs_yes(sandbox->policy, &request->name)) {
        defer(served, request);
        return;
    }
    struct verdict verdict = judge_and_log(served, sandbox, request);
    if (!served)
        monitor_reply(sandbox, &(struct monitor_reply){.id = id, .verdict = verdict}, -1);
    else if (!verdict_passes(verdict))
        answer_after_log(served, verdict, NULL);
    else if (request->prefix.length && !served->records_prefix)
        answer_after_log(served, verdict, "not-found");
    else if (!served->records_prefix && !served->lookup.by_parent &&
             dns_cache_find(&sandbox->dns_cache, &request->name, &served->lookup.request.result))
        conclude(served, &served->lookup.request.result);
    else
        lookup_await_log(&served->lookup, &served->call);
}
