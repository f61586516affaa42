/*
 * A dialer's steps. Any of them can go to `reply_failure` instead.
 *
 *   begin -> await_lookup -> await_connection -> await_record -> pass_socket
 *
 * With a parent proxy, await_parent_name comes before await_connection. For a tunnel, await_tunnel
 * follows it. For plain HTTP, await_line and await_line_sent come before pass_socket.
 */
#include "monitor/dialer.h"

#include "monitor/happy_eyeballs.h"
#include "monitor/lookup.h"
#include "monitor/parent_conn.h"
#include "wire/http/parent_proxy.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Dialers that one sandbox has under way. Later ones wait. */
#define ACTIVE_MAX 1024
/* A sandbox gets more than this only while half of the monitor's descriptors are free. */
#define ACTIVE_ASSURED 8
/* A parent proxy would wait for a silent address for longer than DIAL_SECONDS. */
#define FIRST_PARENT_WAIT_SECONDS 2
#define BACKLOG_RETRY_SECONDS 0.005
#define SEARCH_POLL_SECONDS 0.002

struct dialer {
    struct proxy_call call;
    /* Returns true if it has set another step, which should run now. May free the dialer. */
    bool (*step)(struct dialer *dialer);
    enum dial_purpose purpose;
    struct log_decision record;
    struct policy *policy; /* the one that record.verdict points into */
    char *detail;
    bool for_request, has_passed, was_denied, active, logged, owes_reply;
    struct list waiting_link;
    struct deadline deadline, retry;
    double parent_wait_seconds;

    struct lookup lookup;
    struct dns_result vetted;
    struct happy_eyeballs race;
    int fd;
    struct parent_conn parent_conn;
    char strings[]; /* record.via and record.sni */
};

static struct host_net *network_of(const struct dialer *dialer)
{
    return &dialer->call.sandbox->monitor->network;
}

static struct text id_key(const uint32_t *id)
{
    return (struct text){(const char *)id, sizeof *id};
}

static bool go_to(struct dialer *dialer, bool (*step)(struct dialer *))
{
    dialer->step = step;
    return true;
}

static void disconnect(struct dialer *dialer)
{
    lookup_cancel(&dialer->lookup);
    happy_eyeballs_end(&dialer->race);
    parent_conn_reset(&dialer->parent_conn);
    fd_close(&dialer->fd);
    deadline_stop(&dialer->retry);
}

static void dialer_free(struct dialer *dialer)
{
    struct monitor_sandbox *sandbox = dialer->call.sandbox;
    disconnect(dialer);
    deadline_stop(&dialer->deadline);
    list_remove(&dialer->waiting_link);
    hashmap_remove(&sandbox->dialers, id_key(&dialer->call.id));
    sandbox->dialers_active -= dialer->active;
    sandbox->monitor->dialers_active -= dialer->active;
    if (!list_empty(&sandbox->waiting_dialers))
        task_schedule(
            &CONTAINER_OF(sandbox->waiting_dialers.next, struct dialer, waiting_link)->call.task);
    policy_release(dialer->policy);
    free(dialer->detail);
    proxy_call_end(&dialer->call);
}

static void reply(struct dialer *dialer, int fd)
{
    const struct log_decision *record = &dialer->record;
    struct monitor_reply reply = {
        .id = dialer->call.id,
        .verdict = record->verdict,
        .error = record->error,
        .detail = record->detail,
        .address = record->address,
        .parent = record->parent,
        .is_own_address = host_net_is_own(network_of(dialer), &record->address),
        .has_more_addresses = dialer->vetted.count > 1,
        .parent_has_credentials = record->parent && network_of(dialer)->parent.authorization,
    };
    if (dialer->owes_reply)
        monitor_reply(dialer->call.sandbox, &reply, fd);
    dialer->owes_reply = false;
}

static bool log_record(struct dialer *dialer)
{
    struct log_decision *record = &dialer->record;
    bool denied = !verdict_passes(record->verdict);
    record->quiet = dialer->for_request || (!denied && !record->detail);
    record->event =
        (denied ? dialer->was_denied : dialer->has_passed) ? EVENT_REDIAL : EVENT_CONNECT;
    dialer->logged = true;
    return monitor_log_decision(dialer->call.sandbox, record);
}

static bool reply_failure(struct dialer *dialer)
{
    if (dialer->call.log_wait.progress != LOG_PENDING) {
        reply(dialer, -1);
        dialer_free(dialer);
    }
    return false;
}

/* A denial that only the look-up revealed has had no search for its process. A cut does not wait.
 */
static bool log_failure(struct dialer *dialer)
{
    struct monitor_sandbox *sandbox = dialer->call.sandbox;
    struct verdict verdict = dialer->record.verdict;
    if (programs_wanted(sandbox, verdict) && !policy_cuts_on(sandbox->policy, verdict.reason) &&
        programs_search(sandbox, &dialer->record.socket)) {
        deadline_set(&dialer->retry, SEARCH_POLL_SECONDS);
        return false;
    }
    /* A denial is logged even after a pass. */
    if (!dialer->logged || !verdict_passes(dialer->record.verdict))
        log_record(dialer);
    log_await_attempt(&dialer->call.log_wait, &dialer->call.sandbox->monitor->log,
                      &dialer->call.task);
    return go_to(dialer, reply_failure);
}

/* For a record that now holds a denial or an error. */
static bool give_up(struct dialer *dialer)
{
    disconnect(dialer);
    deadline_stop(&dialer->deadline);
    return go_to(dialer, log_failure);
}

/* `detail` is a constant, or NULL. */
static bool refuse(struct dialer *dialer, struct verdict verdict, const char *detail)
{
    dialer->record.verdict = verdict;
    dialer->record.detail = detail;
    return give_up(dialer);
}

static bool fail(struct dialer *dialer, const char *error, const char *detail)
{
    dialer->record.error = error;
    dialer->record.detail = dialer->detail = detail ? strdup(detail) : NULL;
    return give_up(dialer);
}

static bool fail_to_connect(struct dialer *dialer, int number)
{
    struct error detail;
    if (number == EMFILE || number == ENFILE)
        return refuse(dialer, verdict_deny(REASON_LIMIT), OUT_OF_DESCRIPTORS);
    if (dialer->record.parent) {
        error_set(&detail, "the parent proxy %s: %s",
                  dialer->fd >= 0 ? "did not answer" : "cannot be reached", strerror(number));
        return fail(dialer, "parent-failed", detail.message);
    }
    const char *error = number == ECONNREFUSED ? "refused"
                        : number == ETIMEDOUT  ? "timeout"
                                               : "unreachable";
    return fail(dialer, error, strerror(number));
}

static struct verdict vet_address(const struct dialer *dialer, const struct address *address)
{
    const struct host_net *network = network_of(dialer);
    const struct destination *to = &dialer->record.to;
    struct verdict verdict =
        policy_judge_address(dialer->policy, to, address, host_net_is_own(network, address));
    if (verdict_passes(verdict) &&
        host_net_is_listener(network, &(struct endpoint){*address, to->port}))
        return verdict_deny(REASON_LOOP);
    return verdict;
}

static struct verdict judge_host_port(const struct dialer *dialer)
{
    const struct destination *to = &dialer->record.to;
    for (size_t i = 0; i < HOST_PORTS_MAX && to->port; i++)
        if (dialer->call.sandbox->host_ports[i] == to->port &&
            text_equal(host_text(&to->host), TEXT("localhost")))
            return (struct verdict){DECISION_ALLOW, REASON_HOST_PORT, NULL};
    return verdict_deny(REASON_NO_RULE);
}

/*
 * Sets the record's verdict by the policy and the host's addresses as they are now, since both can
 * change during any wait. The proxy's own verdict counts for nothing here.
 */
static bool judge(struct dialer *dialer)
{
    struct monitor_sandbox *sandbox = dialer->call.sandbox;
    struct log_decision *record = &dialer->record;
    policy_release(dialer->policy);
    dialer->policy = policy_retain(sandbox->policy);
    if (dialer->purpose == DIAL_HOST_PORT) {
        record->verdict = judge_host_port(dialer);
        return monitor_admit(sandbox, record);
    }
    const struct policy *policy = dialer->policy;
    if (asking_is_approved(&sandbox->asking, record->flow, &record->to))
        policy = policy_approve_connection(policy, record->to.protocol);
    record->verdict = record->to.port ? policy_judge_connection(policy, &record->to)
                                      : verdict_deny(REASON_BAD_REQUEST);
    if (verdict_passes(record->verdict) && record->address.version) {
        struct verdict vetted = vet_address(dialer, &record->address);
        record->verdict = verdict_passes(vetted) ? record->verdict : vetted;
    }
    return monitor_admit(sandbox, record);
}

/* A socket that waits in the channel's queue would be outside the count of active dialers. */
static bool pass_socket(struct dialer *dialer)
{
    struct monitor_sandbox *sandbox = dialer->call.sandbox;
    if (sandbox->proxy && channel_backlog(sandbox->proxy)) {
        deadline_set(&dialer->retry, BACKLOG_RETRY_SECONDS);
        return false;
    }
    bool is_approved = dialer->record.verdict.reason == REASON_APPROVED;
    if ((sandbox->cut || is_approved || dialer->policy != sandbox->policy) && !judge(dialer))
        return give_up(dialer);
    asking_end_approval(&sandbox->asking, dialer->record.flow);
    reply(dialer, dialer->fd);
    dialer_free(dialer);
    return false;
}

static bool await_line_sent(struct dialer *dialer)
{
    enum parse_result result = parent_conn_send(&dialer->parent_conn, dialer->fd);
    if (result == PARSE_BAD)
        return fail_to_connect(dialer, errno);
    return result == PARSE_DONE && go_to(dialer, pass_socket);
}

/* dialer_send_line goes on from here. */
static bool await_line(struct dialer *dialer UNUSED)
{
    return false;
}

static bool await_record(struct dialer *dialer)
{
    if (dialer->call.log_wait.progress == LOG_PENDING)
        return false;
    if (dialer->call.log_wait.progress != LOG_DONE)
        return refuse(dialer, verdict_deny(REASON_LIMIT), "the log cannot be written");
    if (dialer->purpose != DIAL_HTTP || !dialer->record.parent)
        return go_to(dialer, pass_socket);
    reply(dialer, -1);
    deadline_set(&dialer->deadline, DIAL_SECONDS);
    return go_to(dialer, await_line);
}

static bool log_connection(struct dialer *dialer)
{
    struct monitor_sandbox *sandbox = dialer->call.sandbox;
    deadline_stop(&dialer->retry);
    if (!judge(dialer))
        return give_up(dialer);
    if (!log_record(dialer))
        return refuse(dialer, verdict_deny(REASON_LIMIT), "the monitor is out of memory");
    log_await_written(&dialer->call.log_wait, sandbox->log.queue, &dialer->call.task);
    return go_to(dialer, await_record);
}

/* What the parent is asked for: the vetted address, or else the judged name. */
static struct host parent_target(const struct dialer *dialer)
{
    struct host target = dialer->record.to.host;
    if (dialer->record.parent == PARENT_ADDRESS)
        host_from_address(&dialer->record.address, &target);
    return target;
}

static bool await_parent_name(struct dialer *dialer);

/* Starts on a new connection to the parent, with the first of the vetted addresses, if any. */
static bool try_parent(struct dialer *dialer)
{
    disconnect(dialer);
    dialer->record.address =
        dialer->record.parent == PARENT_ADDRESS ? dialer->vetted.addresses[0] : (struct address){0};
    return go_to(dialer, await_parent_name);
}

/* An address that the parent could not reach is dropped. One that is slow gets another turn. */
static bool await_tunnel(struct dialer *dialer)
{
    struct log_decision *record = &dialer->record;
    unsigned status = 0;
    enum parse_result result = parent_conn_send(&dialer->parent_conn, dialer->fd);
    if (result == PARSE_DONE)
        result = parent_conn_read_reply(&dialer->parent_conn, dialer->fd, &status);
    bool has_others = record->parent == PARENT_ADDRESS && dialer->vetted.count > 1;
    if (result == PARSE_DONE) {
        dns_cache_prefer(&dialer->call.sandbox->dns_cache, &record->to.host, &record->address);
        return log_connection(dialer);
    }
    if (result == PARSE_MORE && !(has_others && dialer->retry.passed))
        return false;
    if (result == PARSE_BAD && !(has_others && status >= 500)) {
        struct error detail;
        const char *error =
            parent_describe_refusal(status, record->parent == PARENT_ADDRESS, &detail);
        return fail(dialer, error, detail.message);
    }
    dns_result_move(&dialer->vetted, record->address, dialer->vetted.count - 1);
    if (result == PARSE_BAD)
        dialer->vetted.count--;
    else
        dialer->parent_wait_seconds *= 2;
    return try_parent(dialer);
}

static bool greet_parent(struct dialer *dialer)
{
    struct host target = parent_target(dialer);
    if (dialer->purpose == DIAL_HTTP) {
        if (!host_equal(&target, &dialer->record.to.host))
            monitor_warn(dialer->call.sandbox, "parent-host",
                         "plain HTTP goes to the parent proxy by address, and most proxies then "
                         "drop the site's name; if the wrong site answers, use HTTPS or "
                         "--parent-dial name");
        return log_connection(dialer);
    }
    if (!judge(dialer))
        return give_up(dialer);
    parent_write_connect(&dialer->parent_conn.out, &target, dialer->record.to.port,
                         network_of(dialer)->parent.authorization);
    deadline_set(&dialer->retry, dialer->parent_wait_seconds);
    return go_to(dialer, await_tunnel);
}

static bool await_connection(struct dialer *dialer)
{
    struct log_decision *record = &dialer->record;
    enum parse_result result = happy_eyeballs_step(&dialer->race, &dialer->fd);
    if (result != PARSE_DONE)
        return result == PARSE_BAD && fail_to_connect(dialer, dialer->race.error);
    const struct address *winner = &dialer->race.addresses[dialer->race.winner];
    if (dialer->race.winner)
        dns_cache_prefer(&dialer->call.sandbox->dns_cache,
                         record->parent ? &network_of(dialer)->parent.host : &record->to.host,
                         winner);
    if (record->parent)
        return greet_parent(dialer);
    record->address = *winner;
    return log_connection(dialer);
}

static bool connect_to(struct dialer *dialer, const struct dns_result *result, uint16_t port)
{
    for (size_t i = 0; i < result->count; i++)
        if (host_net_is_listener(network_of(dialer),
                                 &(struct endpoint){result->addresses[i], port}))
            return refuse(dialer, verdict_deny(REASON_LOOP), NULL);
    bool speaks_first = dialer->record.parent || dialer->record.to.protocol != PROTOCOL_TCP;
    happy_eyeballs_start(&dialer->race, result, port, speaks_first,
                         &dialer->call.sandbox->monitor->sockets, &dialer->call.task);
    return go_to(dialer, await_connection);
}

/* The operator named the parent, so its addresses are neither judged nor vetted. */
static bool await_parent_name(struct dialer *dialer)
{
    const struct parent_proxy *parent = &network_of(dialer)->parent;
    struct dns_cache_request *request = &dialer->lookup.request;
    if (parent->host.address.version) {
        dns_result_fill(&request->result, &parent->host.address, 1, 0);
    } else if (!request->owner) {
        request->owner = &dialer->call.task;
        dns_cache_ask(&dialer->call.sandbox->dns_cache, &parent->host, request);
    }
    if (list_linked(&request->link))
        return false;
    if (request->result.kind == DNS_RESULT_FOUND)
        return connect_to(dialer, &request->result, parent->port);
    struct error detail;
    error_set(&detail, "the parent proxy's name, %s, cannot be resolved", parent->host.text);
    return fail(dialer, "parent-failed", detail.message);
}

/*
 * Drops from `vetted`, and logs, every address that fails. If none is left it returns the gravest
 * denial, for the caller to log. The record's address becomes the first that passes, or that one.
 */
static struct verdict vet_addresses(struct dialer *dialer)
{
    struct dns_result *result = &dialer->vetted;
    struct verdict verdicts[ANSWER_ADDRESSES_MAX] = {0};
    size_t count = result->count, chosen = 0;
    for (size_t i = 0; i < count; i++) {
        verdicts[i] = vet_address(dialer, &result->addresses[i]);
        bool graver =
            verdicts[i].reason == REASON_METADATA && verdicts[chosen].reason != REASON_METADATA;
        if (!verdict_passes(verdicts[chosen]) && (verdict_passes(verdicts[i]) || graver))
            chosen = i;
    }
    dialer->record.address = result->addresses[chosen];
    result->count = 0;
    /* One attempt is one denial: the caller's, or else the first here. Metadata always counts. */
    bool counted = !verdict_passes(verdicts[chosen]);
    for (size_t i = 0; i < count; i++) {
        if (verdict_passes(verdicts[i])) {
            result->addresses[result->count++] = result->addresses[i];
        } else if (i != chosen) {
            bool is_new_alarm =
                verdicts[i].reason == REASON_METADATA && verdicts[chosen].reason != REASON_METADATA;
            monitor_log_decision(dialer->call.sandbox,
                                 &(struct log_decision){.event = EVENT_DNS,
                                                        .verdict = verdicts[i],
                                                        .to = dialer->record.to,
                                                        .address = result->addresses[i],
                                                        .detail = "dropped from the answer",
                                                        .uncounted = counted && !is_new_alarm});
            counted = true;
        }
    }
    return verdicts[chosen];
}

static bool reply_vetted(struct dialer *dialer)
{
    reply(dialer, -1);
    dialer_free(dialer);
    return false;
}

static bool choose_route(struct dialer *dialer)
{
    struct log_decision *record = &dialer->record;
    if (dialer->policy != dialer->call.sandbox->policy && !judge(dialer))
        return give_up(dialer);
    struct verdict verdict = vet_addresses(dialer);
    if (!verdict_passes(verdict))
        return refuse(dialer, verdict, NULL);
    if (!monitor_admit(dialer->call.sandbox, record))
        return give_up(dialer);
    if (dialer->purpose == DIAL_VET_ONLY)
        return reply_vetted(dialer);
    record->parent = host_net_route(network_of(dialer), &record->to.host, &dialer->vetted);
    if (record->parent)
        return try_parent(dialer);
    record->address = dialer->vetted.addresses[0];
    return connect_to(dialer, &dialer->vetted, record->to.port);
}

static bool await_lookup(struct dialer *dialer)
{
    const struct host *name = &dialer->record.to.host;
    dialer->lookup.is_approved = dialer->record.verdict.reason == REASON_APPROVED;
    const struct dns_result *result = lookup_step(&dialer->lookup, &dialer->call, name);
    if (!result)
        return false;
    if (result->kind != DNS_RESULT_FOUND) {
        struct error detail;
        const char *error = lookup_describe_failure(dialer->call.sandbox, name, result, &detail);
        return fail(dialer, error, detail.message);
    }
    if (dialer->lookup.by_parent) {
        dialer->record.parent = PARENT_UNRESOLVED;
        return try_parent(dialer);
    }
    dialer->vetted = *result;
    return choose_route(dialer);
}

static bool take_slot(struct dialer *dialer)
{
    struct monitor_sandbox *sandbox = dialer->call.sandbox;
    struct monitor *monitor = sandbox->monitor;
    size_t most = monitor->dialers_active < monitor->dialers_max / 2 ? ACTIVE_MAX : ACTIVE_ASSURED;
    if (sandbox->dialers_active >= most) {
        if (!list_linked(&dialer->waiting_link))
            list_append(&sandbox->waiting_dialers, &dialer->waiting_link);
        return false;
    }
    list_remove(&dialer->waiting_link);
    sandbox->dialers_active++;
    monitor->dialers_active++;
    return dialer->active = true;
}

static bool begin(struct dialer *dialer)
{
    const struct destination *to = &dialer->record.to;
    if (!judge(dialer))
        return give_up(dialer);
    if (!take_slot(dialer))
        return false;
    if (dialer->purpose == DIAL_HOST_PORT) {
        struct dns_result loopback = {
            .count = 2,
            .addresses = {address_from_u32(INADDR_LOOPBACK),
                          address_from_bytes(AF_INET6, &in6addr_loopback)}};
        return connect_to(dialer, &loopback, to->port);
    }
    if (to->host.address.version) {
        dns_result_fill(&dialer->vetted, &to->host.address, 1, 0);
        return choose_route(dialer);
    }
    dialer->lookup.by_parent =
        host_net_parent_for(network_of(dialer), &to->host, NULL) == PARENT_UNRESOLVED;
    if (dialer->lookup.by_parent && dialer->purpose == DIAL_VET_ONLY)
        return reply_vetted(dialer);
    return go_to(dialer, await_lookup);
}

static void dialer_run(struct task *task)
{
    struct dialer *dialer = CONTAINER_OF(task, struct dialer, call.task);
    if (dialer->deadline.passed && dialer->step == await_record)
        refuse(dialer, verdict_deny(REASON_LIMIT), "the log cannot be written");
    else if (dialer->deadline.passed)
        fail_to_connect(dialer, ETIMEDOUT);
    while (dialer->step(dialer))
        continue;
}

static void dialer_abandon(struct proxy_call *call)
{
    struct dialer *dialer = CONTAINER_OF(call, struct dialer, call);
    if (dialer->step == log_failure) {
        if (!dialer->logged || !verdict_passes(dialer->record.verdict))
            log_record(dialer);
    } else if (dialer->step != reply_failure) {
        dialer->record.error = verdict_passes(dialer->record.verdict) ? "abandoned" : NULL;
        if (!dialer->logged)
            log_record(dialer);
    }
    reply(dialer, -1);
    dialer_free(dialer);
}

static struct log_decision record_of(const struct dial_request *request)
{
    return (struct log_decision){.event = EVENT_CONNECT,
                                 .to = request->to,
                                 .flow = request->flow,
                                 .via = request->via,
                                 .sni = request->sni,
                                 .inspected = request->inspected,
                                 .ech = request->ech,
                                 .socket = request->socket};
}

bool dialer_serve(struct monitor_sandbox *sandbox, uint32_t id, const struct dial_request *request)
{
    if (hashmap_get(&sandbox->dialers, id_key(&id)))
        return false;
    size_t via_size = request->via ? strlen(request->via) + 1 : 0;
    struct dialer *dialer = calloc(1, sizeof *dialer + via_size + request->sni.length);
    if (dialer)
        dialer->call.id = id;
    if (!dialer || !hashmap_put(&sandbox->dialers, id_key(&dialer->call.id), dialer)) {
        struct log_decision record = record_of(request);
        record.verdict = verdict_deny(REASON_LIMIT);
        record.detail = "the monitor is out of memory";
        monitor_log_decision(sandbox, &record);
        monitor_reply(sandbox, &(struct monitor_reply){id, record.verdict, .detail = record.detail},
                      -1);
        free(dialer);
        return true;
    }
    proxy_call_begin(&dialer->call, sandbox, id, dialer_run, dialer_abandon);
    dialer->record = record_of(request);
    dialer->call.socket = request->socket;
    if (request->via)
        dialer->record.via = memcpy(dialer->strings, request->via, via_size);
    if (request->sni.length)
        dialer->record.sni.data =
            memcpy(dialer->strings + via_size, request->sni.data, request->sni.length);
    dialer->step = begin;
    dialer->purpose = request->purpose;
    dialer->for_request = request->for_request;
    dialer->has_passed = request->has_passed;
    dialer->was_denied = request->was_denied;
    dialer->owes_reply = true;
    dialer->fd = -1;
    dialer->parent_wait_seconds = FIRST_PARENT_WAIT_SECONDS;
    parent_conn_init(&dialer->parent_conn, &sandbox->monitor->sockets, &dialer->call.task);
    deadline_init(&dialer->retry, &dialer->call.task);
    deadline_init(&dialer->deadline, &dialer->call.task);
    deadline_set(&dialer->deadline, DIAL_SECONDS);
    dialer_run(&dialer->call.task);
    return true;
}

bool dialer_send_line(struct monitor_sandbox *sandbox, uint32_t id, struct text method,
                      struct text target)
{
    struct dialer *dialer = hashmap_get(&sandbox->dialers, id_key(&id));
    if (dialer && dialer->owes_reply)
        return false;
    if (!dialer || dialer->step != await_line) {
        monitor_reply(
            sandbox,
            &(struct monitor_reply){id, verdict_deny(REASON_LIMIT),
                                    .detail = "the request came too late for its connection"},
            -1);
        return true;
    }
    struct host host = parent_target(dialer);
    dialer->owes_reply = true;
    if (!parent_write_request_line(&dialer->parent_conn.out, method, &host, dialer->record.to.port,
                                   target, network_of(dialer)->parent.authorization))
        refuse(dialer, verdict_deny(REASON_BAD_REQUEST),
               "this request cannot go through a parent proxy");
    else if (!judge(dialer))
        give_up(dialer);
    else
        go_to(dialer, await_line_sent);
    task_schedule(&dialer->call.task);
    return true;
}

void dialer_cancel(struct monitor_sandbox *sandbox, uint32_t id)
{
    struct dialer *dialer = hashmap_get(&sandbox->dialers, id_key(&id));
    if (dialer)
        dialer_abandon(&dialer->call);
}
