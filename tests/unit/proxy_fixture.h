/* A proxy's state, linked by a real channel to a stand-in monitor that answers when it is told. */
#pragma once

#include "proxy/exchange/session.h"
#include "tests/unit/simulation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLOWS_MAX (EVENTS_MAX + 2)
#define PENDING_MAX (8 * EVENTS_MAX)

enum answer_kind {
    ANSWER_PASS,
    ANSWER_DENY,
    ANSWER_ERROR, /* for a dial; any other call passes */
    ANSWER_OTHER_ADDRESS,
    ANSWER_KINDS,
};

/* What the log would have about one flow. */
struct flow_log {
    unsigned connects, passes, closes;
    bool has_socket;
    uint64_t bytes[2];
    char why[32];
};

static struct {
    struct proxy proxy;
    struct traffic_counters traffic;
    struct http_shared http;
    size_t descriptors;

    struct channel *monitor;
    struct pending_call {
        uint32_t id;
        uint64_t flow;
        bool is_dial, only_vets, is_request, passes;
    } pending[PENDING_MAX];
    size_t pending_count;
    int origin_fd; /* the far end of the latest socket */

    struct flow_log flows[FLOWS_MAX];
    unsigned dials, request_passes, request_denials, responses;
    bool request_is_confirmed; /* the latest request record passes, and the log has it */
    unsigned response_status;
    char response_error[32];
} fixture;

static inline struct flow_log *flow_log_of(uint64_t id)
{
    INVARIANT(id > 0 && id < FLOWS_MAX);
    return &fixture.flows[id];
}

static inline void note_connect(uint64_t id, bool passes)
{
    flow_log_of(id)->connects++;
    flow_log_of(id)->passes += passes;
}

static inline void answer_call(size_t index, enum answer_kind kind, const char *error)
{
    struct pending_call call = fixture.pending[index];
    memmove(&fixture.pending[index], &fixture.pending[index + 1],
            (--fixture.pending_count - index) * sizeof call);
    bool passes = call.passes && kind != ANSWER_DENY;
    struct monitor_reply reply = {call.id, verdict_deny(REASON_LIMIT), .error = NULL};
    CLEANUP(fd_close) int fd = -1;
    if (passes)
        reply.verdict = (struct verdict){DECISION_ALLOW, REASON_RULE, NULL};
    if (call.is_request)
        fixture.request_is_confirmed = passes && !fixture.request_denials;
    if (call.is_dial) {
        reply.address = address_from_u32(PUBLIC_ADDRESS + (kind == ANSWER_OTHER_ADDRESS));
        reply.error = kind == ANSWER_ERROR ? error : NULL;
        bool succeeds = passes && !reply.error;
        if (!succeeds || !call.only_vets)
            note_connect(call.flow, passes);
        if (succeeds && !call.only_vets) {
            fd_close(&fixture.origin_fd);
            fd = stream_pair(&fixture.origin_fd);
            flow_log_of(call.flow)->has_socket = true;
        }
    }
    INVARIANT(monitor_reply_send(fixture.monitor, &reply, fd));
    channel_flush(fixture.monitor);
}

static inline void await_answer(struct pending_call call)
{
    INVARIANT(fixture.pending_count < PENDING_MAX);
    fixture.pending[fixture.pending_count++] = call;
}

static inline void on_decision(uint32_t id, const struct log_decision *decision)
{
    bool passes = verdict_passes(decision->verdict), is_request = decision->event == EVENT_REQUEST;
    if (is_request) {
        fixture.request_passes += passes;
        fixture.request_denials += !passes;
        fixture.request_is_confirmed = false;
    } else {
        note_connect(decision->flow, passes);
    }
    if (id)
        await_answer((struct pending_call){id, .is_request = is_request, .passes = passes});
}

static inline void on_close(const struct log_close *close)
{
    struct flow_log *log = flow_log_of(close->flow);
    log->closes++;
    log->bytes[UPLOAD] = close->bytes_out;
    log->bytes[DOWNLOAD] = close->bytes_in;
    INVARIANT(close->why);
    (void)snprintf(log->why, sizeof log->why, "%s", close->why);
}

static inline bool on_request(void *owner UNUSED, struct channel_message *message)
{
    struct proxy_request request;
    INVARIANT(proxy_request_decode(message->bytes, &request));
    if (request.type == REQUEST_DECISION) {
        on_decision(request.id, &request.decision);
    } else if (request.type == REQUEST_CLOSE) {
        on_close(&request.close);
    } else if (request.type == REQUEST_RESPONSE) {
        fixture.responses++;
        fixture.response_status = request.response.status;
        (void)snprintf(fixture.response_error, sizeof fixture.response_error, "%s",
                       request.response.error ? request.response.error : "");
    } else if (request.type == REQUEST_DIAL) {
        fixture.dials++;
        INVARIANT(request.dial.has_passed == (flow_log_of(request.dial.flow)->passes > 0));
        await_answer((struct pending_call){request.id, request.dial.flow, .is_dial = true,
                                           request.dial.purpose == DIAL_VET_ONLY, .passes = true});
    } else if (request.type == REQUEST_CANCEL) {
        for (size_t i = 0; i < fixture.pending_count; i++)
            if (fixture.pending[i].id == request.id)
                answer_call(i, ANSWER_ERROR, "abandoned");
    }
    return true;
}

static inline void on_channel_closed(void *owner UNUSED, const char *fault UNUSED)
{
    INVARIANT(false);
}

static inline void on_monitor_stop(struct monitor_link *link UNUSED, bool cut UNUSED)
{
    INVARIANT(false);
}

static inline void keep_house(struct task *task UNUSED)
{
}

static inline void fixture_read_requests(void)
{
    channel_flush(fixture.proxy.monitor.channel);
    receive_all(fixture.monitor);
}

/* Runs the proxy until it has nothing left to do. */
static inline void fixture_run(void)
{
    do {
        ev_run(fixture.proxy.scheduler.loop, EVRUN_NOWAIT);
        fixture_read_requests();
    } while (!list_empty(&fixture.proxy.scheduler.ready));
}

/* Answers the oldest call. The proxy has the reply at once, but has not yet acted on it. */
static inline void fixture_answer(unsigned kind)
{
    fixture_read_requests();
    if (fixture.pending_count)
        answer_call(0, (enum answer_kind)(kind % ANSWER_KINDS), "refused");
    receive_all(fixture.proxy.monitor.channel);
}

static inline void fixture_set_policy(struct policy *policy)
{
    struct error error;
    secrets_free(fixture.http.secrets);
    fixture.http.secrets = secrets_new(&(struct policy_command){0}, TEXT(""), policy, NULL, &error);
    INVARIANT(fixture.http.secrets);
    fixture.proxy.policy = policy;
    fixture.proxy.limits = policy_limits(policy);
    flows_rejudge(&fixture.proxy);
}

static inline void fixture_open(struct policy *policy)
{
    static const struct channel_options options = {on_request, on_channel_closed, 1 << 20, false};
    struct proxy *proxy = &fixture.proxy;
    int fds[2];
    memset(&fixture, 0, sizeof fixture);
    fixture.descriptors = count_descriptors();
    fixture.origin_fd = -1;
    struct ev_loop *loop = event_loop_new();
    INVARIANT(loop && channel_pair(fds, &(struct error){0}));
    scheduler_start(&proxy->scheduler, loop, NULL);
    memory_init(&proxy->memory);
    proxy->memory.limit = LIMIT_NONE;
    proxy->traffic = &fixture.traffic;
    proxy->http = &fixture.http;
    list_init(&proxy->flows);
    task_init(&proxy->housekeeping, &proxy->scheduler, keep_house);
    deadline_init(&proxy->quiet, &proxy->housekeeping);
    deadline_init(&proxy->stop, &proxy->housekeeping);
    fixture.monitor = channel_new(loop, fds[0], &options, NULL);
    INVARIANT(fixture.monitor && monitor_link_open(&proxy->monitor, loop, fds[1], on_monitor_stop));
    fixture_set_policy(policy);
}

/* Ends every flow, and checks that the log is complete and that nothing is left open. */
static inline void fixture_close(void)
{
    struct proxy *proxy = &fixture.proxy;
    flows_abort(proxy, "shutdown");
    fixture_run();
    INVARIANT(fixture.traffic.flows_open == 0 && fixture.traffic.lost == 0);
    INVARIANT(proxy->monitor.calls.count == 0 && list_empty(&proxy->memory.conns.all));
    uint64_t bytes[2] = {0};
    for (size_t id = 1; id < FLOWS_MAX; id++) {
        const struct flow_log *log = &fixture.flows[id];
        INVARIANT(log->closes == (log->passes > 0));
        bytes[UPLOAD] += log->bytes[UPLOAD];
        bytes[DOWNLOAD] += log->bytes[DOWNLOAD];
    }
    INVARIANT(bytes[UPLOAD] == fixture.traffic.bytes_out);
    INVARIANT(bytes[DOWNLOAD] == fixture.traffic.bytes_in);
    monitor_link_close(&proxy->monitor);
    channel_free(fixture.monitor);
    secrets_free(fixture.http.secrets);
    fd_close(&fixture.origin_fd);
    ev_loop_destroy(proxy->scheduler.loop);
    INVARIANT(count_descriptors() == fixture.descriptors);
}
