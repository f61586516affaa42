#include "proxy/tunnel/tunnel.h"

#include "proxy/dial/addr_filter.h"
#include "proxy/flow/host_check.h"
#include "proxy/tunnel/hello_guard.h"
#include "proxy/tunnel/relay.h"
#include "proxy/worker.h"

#include <stdlib.h>

/* Keep-alive probes cost system calls, so only a tunnel that has been quiet this long gets them. */
#define QUIET_SECONDS 30

struct tunnel {
    struct relay relay;
    struct dial *dial;
    connect_reply_fn *herald;
    uint64_t mark; /* of its record, until the log has that */
    bool probed;
};

void tunnel_fail(struct flow *flow, const struct dial_outcome *outcome, connect_reply_fn *herald)
{
    flow->address = outcome->address;
    flow->parent = parent_dial_name(outcome->parent);
    if (!outcome->error)
        flow->verdict = outcome->verdict;
    bool passed = flow_log(flow, outcome->error, outcome->detail);
    const char *why = passed ? "unreachable" : "policy";
    if (!herald) {
        flow_reset(flow, why);
        return;
    }
    struct entry failure = flow_entry(flow);
    failure.error = outcome->error;
    failure.detail = outcome->detail;
    herald(flow, &failure);
    flow_linger_close(flow, why);
}

static void tunnel_log(struct flow *flow, struct tunnel *tunnel)
{
    if (!flow_log(flow, NULL, NULL)) {
        flow_abort(flow, "limit");
        return;
    }
    /* A stream that was cut short must not look whole. Few clients insist on TLS's close_notify. */
    conn_reset_on_close(&flow->client);
    if (flow->to.protocol != PROTOCOL_TLS)
        conn_reset_on_close(&tunnel->relay.origin);
    tunnel->mark = journal_mark(&flow->sandbox->worker->journal);
    deadline_set(&flow->deadline, FLOW_OPENING_SECONDS);
    task_schedule(&flow->task);
}

static void tunnel_dial(struct flow *flow, struct tunnel *tunnel)
{
    conn_flush(&flow->client);
    enum dial_state state = dial_step(tunnel->dial, &tunnel->relay.origin);
    const struct dial_outcome *outcome = dial_outcome(tunnel->dial);
    if (state == DIAL_BUSY)
        return;
    if (state != DIAL_DONE) {
        tunnel_fail(flow, outcome, tunnel->herald);
        return;
    }
    flow->address = outcome->address;
    flow->parent = parent_dial_name(outcome->parent);
    dial_free(tunnel->dial);
    tunnel->dial = NULL;
    tunnel_log(flow, tunnel);
}

/* Returns whether the log has the tunnel's record. May end the flow if not. */
static bool tunnel_await_log(struct flow *flow, struct tunnel *tunnel)
{
    enum journal_progress progress =
        journal_await(&flow->sandbox->worker->journal, tunnel->mark, &flow->task);
    if (progress == JOURNAL_FAILED || (progress == JOURNAL_PENDING && flow->deadline.passed))
        flow_abort(flow, "limit");
    if (progress != JOURNAL_WRITTEN)
        return false;
    tunnel->mark = 0;
    if (tunnel->herald)
        tunnel->herald(flow, NULL);
    return true;
}

static void tunnel_step(struct flow *flow)
{
    struct tunnel *tunnel = flow->state;
    if (tunnel->dial) {
        tunnel_dial(flow, tunnel);
        return;
    }
    if (tunnel->mark && !tunnel_await_log(flow, tunnel))
        return;
    if (flow->deadline.passed && tunnel->probed) {
        flow_abort(flow, "timeout");
        return;
    }
    if (flow->deadline.passed) {
        conn_keep_alive(&tunnel->relay.origin);
        tunnel->probed = true;
    }
    if (relay_step(&tunnel->relay, flow))
        deadline_set(&flow->deadline, tunnel->probed ? FLOW_IDLE_SECONDS : QUIET_SECONDS);
}

static void tunnel_release(struct flow *flow, bool reset)
{
    struct tunnel *tunnel = flow->state;
    dial_free(tunnel->dial);
    relay_free(&tunnel->relay, reset);
    free(tunnel);
}

static bool tunnel_rejudge(struct flow *flow)
{
    const struct policy *policy = flow->sandbox->policy;
    if (flow_is_loopback(flow))
        return true;
    flow->verdict = policy_judge_connection(policy, &flow->to);
    return verdict_passes(flow->verdict) && recheck_claimed_host(flow) &&
           !(flow->to.protocol == PROTOCOL_TLS && policy_inspects(policy, &flow->to)) &&
           (!flow->address.version ||
            verdict_passes(vet_address(flow->sandbox, &flow->to, &flow->address)));
}

static struct tunnel *tunnel_enter(struct flow *flow)
{
    static const struct flow_ops stage = {tunnel_step, tunnel_release, tunnel_rejudge, true};
    return flow_enter_new(flow, &stage, sizeof(struct tunnel), DIAL_SECONDS);
}

static void tunnel_open(struct flow *flow, size_t hello_size, connect_reply_fn *herald)
{
    bool loopback = flow_is_loopback(flow);
    struct tunnel *tunnel = tunnel_enter(flow);
    if (!tunnel)
        return;
    tunnel->herald = herald;
    tunnel->dial =
        dial_new(flow->sandbox, &flow->to, loopback ? DIAL_HOST_PORT : DIAL_STREAM, &flow->task);
    if (!tunnel->dial || (!loopback && !(tunnel->relay.screen = hello_guard_new(hello_size))))
        flow_refuse_memory(flow);
}

void tunnel_start(struct flow *flow, connect_reply_fn *herald)
{
    tunnel_open(flow, 0, herald);
}

void tunnel_start_tls(struct flow *flow, size_t hello_size)
{
    tunnel_open(flow, hello_size, NULL);
}

void tunnel_start_unscreened(struct flow *flow)
{
    tunnel_open(flow, 0, NULL);
}

void tunnel_publish(struct sandbox *sandbox, int inside_fd, int outside_fd, uint16_t port)
{
    CLEANUP(fd_close) int outside = outside_fd;
    struct flow *flow = flow_new(sandbox, inside_fd);
    if (!flow)
        return;
    flow_set_loopback_dest(flow, port, REASON_PUBLISH);
    struct objection objection = quota_check(sandbox);
    if (!objection.raised)
        objection = quota_check_arrival(sandbox);
    if (objection.raised) {
        flow_refuse(flow, verdict_deny(objection.reason), objection.detail);
        return;
    }
    struct tunnel *tunnel = tunnel_enter(flow);
    if (!tunnel)
        return;
    conn_open(&tunnel->relay.origin, fd_take(&outside), &flow->task, &sandbox->sockets);
    tunnel_log(flow, tunnel);
}
