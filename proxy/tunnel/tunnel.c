#include "proxy/tunnel/tunnel.h"

#include "proxy/tunnel/hello_guard.h"
#include "proxy/tunnel/relay.h"

#include <stdlib.h>

/* Keep-alive probes cost system calls, so only a tunnel that has been quiet this long gets them. */
#define QUIET_SECONDS 30

struct tunnel {
    struct relay relay;
    struct dial *dial; /* NULL once it is open */
    connect_reply_fn *reply;
    struct address address;
    bool is_own_address, has_keep_alive;
};

void tunnel_fail(struct flow *flow, const struct monitor_reply *outcome, connect_reply_fn *reply)
{
    const char *why = outcome->error ? "unreachable" : "policy";
    if (!reply) {
        flow_abort(flow, why);
        return;
    }
    struct log_decision failure = flow_record(flow);
    failure.verdict = outcome->error ? failure.verdict : outcome->verdict;
    failure.address = outcome->address;
    failure.parent = outcome->parent;
    failure.error = outcome->error;
    failure.detail = outcome->detail;
    reply(flow, &failure);
    flow_linger_close(flow, why);
}

/* Returns whether the tunnel is open. If not, it may have ended the flow. */
static bool tunnel_dial(struct flow *flow, struct tunnel *tunnel)
{
    conn_flush(flow_client(flow));
    enum dial_state state = dial_step(tunnel->dial, &tunnel->relay.origin);
    const struct monitor_reply *outcome = dial_outcome(tunnel->dial);
    if (state == DIAL_FAILED)
        tunnel_fail(flow, outcome, tunnel->reply);
    if (state != DIAL_DONE)
        return false;
    tunnel->address = outcome->address;
    tunnel->is_own_address = outcome->is_own_address;
    dial_free(tunnel->dial);
    tunnel->dial = NULL;
    deadline_stop(flow_deadline(flow));
    if (tunnel->reply)
        tunnel->reply(flow, NULL);
    return true;
}

static void tunnel_step(struct flow *flow)
{
    struct tunnel *tunnel = flow_stage_state(flow);
    struct deadline *deadline = flow_deadline(flow);
    if (tunnel->dial && !tunnel_dial(flow, tunnel))
        return;
    if (deadline->passed && tunnel->has_keep_alive) {
        flow_abort(flow, "timeout");
        return;
    }
    if (deadline->passed) {
        conn_keep_alive(&tunnel->relay.origin);
        tunnel->has_keep_alive = true;
    }
    if (relay_step(&tunnel->relay, flow))
        deadline_set(deadline, tunnel->has_keep_alive ? FLOW_IDLE_SECONDS : QUIET_SECONDS);
}

static void tunnel_release(struct flow *flow, bool reset)
{
    struct tunnel *tunnel = flow_stage_state(flow);
    dial_free(tunnel->dial);
    relay_free(&tunnel->relay, reset);
    free(tunnel);
}

static bool tunnel_rejudge(struct flow *flow)
{
    const struct tunnel *tunnel = flow_stage_state(flow);
    const struct destination *to = flow_to(flow);
    struct monitor_reply dialled = {.address = tunnel->address,
                                    .is_own_address = tunnel->is_own_address};
    return flow_is_loopback(flow) ||
           (flow_rejudge(flow) && verdict_passes(flow_vet(flow, &dialled)) &&
            !(to->protocol == PROTOCOL_TLS && policy_inspects(flow_policy(flow), to)));
}

/* Returns NULL if it has refused the flow. */
static struct tunnel *tunnel_enter(struct flow *flow, connect_reply_fn *reply)
{
    static const struct flow_ops stage = {tunnel_step, tunnel_release, tunnel_rejudge, true};
    const char *detail = NULL;
    struct verdict verdict = proxy_admit(flow_proxy(flow), flow_verdict(flow), &detail);
    if (verdict_passes(verdict))
        return flow_enter(flow, &stage, sizeof(struct tunnel), QUIET_SECONDS);
    flow_deny(flow, verdict, detail);
    tunnel_fail(flow, &(struct monitor_reply){.verdict = verdict, .detail = detail}, reply);
    return NULL;
}

static void tunnel_open(struct flow *flow, size_t hello_size, connect_reply_fn *reply)
{
    bool loopback = flow_is_loopback(flow);
    struct tunnel *tunnel = tunnel_enter(flow, reply);
    if (!tunnel)
        return;
    tunnel->reply = reply;
    if ((!loopback && !(tunnel->relay.guard = hello_guard_new(hello_size))) ||
        !(tunnel->dial = dial_new(flow, loopback ? DIAL_HOST_PORT : DIAL_STREAM, false)))
        flow_refuse_memory(flow);
}

void tunnel_start(struct flow *flow, connect_reply_fn *reply)
{
    tunnel_open(flow, 0, reply);
}

void tunnel_start_tls(struct flow *flow, size_t hello_size)
{
    tunnel_open(flow, hello_size, NULL);
}

void tunnel_publish(struct proxy *proxy, int inside_fd, int outside_fd, uint16_t port)
{
    CLEANUP(fd_close) int outside = outside_fd;
    struct flow *flow = flow_new(proxy, inside_fd);
    if (!flow)
        return;
    flow_allow_loopback(flow, port, REASON_PUBLISH);
    const char *limit = proxy_arrival_limit(proxy);
    if (limit) {
        flow_shed(flow, limit);
        return;
    }
    struct tunnel *tunnel = tunnel_enter(flow, NULL);
    if (tunnel && !(tunnel->dial = dial_adopt(flow, fd_take(&outside))))
        flow_refuse_memory(flow);
}
