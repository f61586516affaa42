#include "proxy/sniff.h"

#include "proxy/exchange/inspect.h"
#include "proxy/exchange/session.h"
#include "proxy/flow/host_check.h"
#include "proxy/tunnel/tunnel.h"
#include "wire/client_hello.h"
#include "wire/http/http1.h"

/* In audit mode, how long a silent client on an unusual port has before the origin may speak. */
#define PROBE_SECONDS 0.25

struct reading {
    struct hello_scan scan;
};

static struct verdict judge_as(struct flow *flow, enum protocol protocol)
{
    flow->to.protocol = protocol;
    flow->verdict = policy_judge_connection(flow->sandbox->policy, &flow->to);
    return flow->verdict;
}

enum gates_route route_choose(struct flow *flow)
{
    return gates_route(flow->sandbox->policy, &flow->to, &flow->verdict);
}

/* A fatal access_denied alert (RFC 8446 section 6), which clients show by name. */
static void refuse_hello(struct flow *flow, struct verdict verdict, const char *detail)
{
    flow_deny(flow, verdict, detail);
    buffer_add(&flow->client.out, TEXT("\x15\x03\x03\x00\x02\x02\x31"));
    flow_linger_close(flow, "policy");
}

static void take_other(struct flow *flow)
{
    struct verdict verdict = judge_as(flow, PROTOCOL_TCP);
    if (verdict_passes(verdict))
        tunnel_start(flow, NULL);
    else
        flow_refuse(flow, verdict, "the client spoke neither TLS nor HTTP/1");
}

static void take_hello(struct flow *flow, const struct hello *hello)
{
    const char *detail = NULL;
    flow->ech = hello->ech;
    /* Audit mode must let through, and so learn, other protocols that use TLS with no SNI. */
    if (hello->name_length == 0 && !flow->to.host.address.version && flow->to.port != 443 &&
        judge_as(flow, PROTOCOL_TLS).decision == DECISION_AUDIT) {
        take_other(flow);
        return;
    }
    struct verdict verdict = judge_as(flow, PROTOCOL_TLS);
    if (verdict_passes(verdict))
        verdict = check_sni(flow, hello_name(hello), &detail);
    if (!verdict_passes(verdict))
        refuse_hello(flow, verdict, detail);
    else if (policy_inspects(flow->sandbox->policy, &flow->to))
        inspect_start(flow, hello);
    else
        tunnel_start_tls(flow, hello->size);
}

static bool is_probing(const struct flow *flow)
{
    return flow->verdict.decision == DECISION_AUDIT && flow->to.protocol == PROTOCOL_TCP;
}

static void take_silence(struct flow *flow)
{
    bool said_nothing = buffer_length(&flow->client.in) == 0;
    if (is_probing(flow) || !said_nothing)
        take_other(flow);
    else
        flow_close(flow, flow->deadline.passed ? "timeout" : "done");
}

static void reading_step(struct flow *flow)
{
    struct reading *reading = flow->state;
    struct conn *client = &flow->client;
    struct hello hello;
    conn_flush(client);
    conn_fill(client, HELLO_SIZE_MAX + 1);
    struct text input = buffer_text(&client->in);
    enum hello_result tls = input.length ? hello_read(&reading->scan, input, &hello) : HELLO_MORE;
    enum parse_result http = tls == HELLO_NOT_TLS ? http1_sniff(input) : PARSE_MORE;
    if (client->in.failed) {
        flow_refuse_memory(flow);
    } else if (tls == HELLO_DONE) {
        take_hello(flow, &hello);
    } else if (tls == HELLO_BAD) {
        flow->to.protocol = PROTOCOL_TLS;
        refuse_hello(flow, verdict_deny(REASON_BAD_REQUEST), hello.fault);
    } else if (http == PARSE_DONE || (http == PARSE_MORE && client->paused)) {
        judge_as(flow, PROTOCOL_HTTP);
        session_start_plain(flow, false);
    } else if (http == PARSE_BAD && flow->to.protocol == PROTOCOL_HTTP &&
               flow->verdict.decision == DECISION_ALLOW) {
        session_start_plain(flow, false); /* which tells the client what is wrong */
    } else if (http == PARSE_BAD) {
        take_other(flow);
    } else if (client->ended || flow->deadline.passed) {
        take_silence(flow);
    }
}

static bool reading_rejudge(struct flow *flow)
{
    return route_choose(flow) != ROUTE_REFUSED;
}

void route_start(struct flow *flow)
{
    static const struct flow_ops reading = {reading_step, NULL, reading_rejudge, true};
    enum gates_route route = route_choose(flow);
    struct objection objection = quota_check(flow->sandbox);
    if (route != ROUTE_REFUSED && objection.raised)
        flow_refuse(flow, verdict_deny(objection.reason), objection.detail);
    else if (route == ROUTE_RAW)
        tunnel_start(flow, NULL);
    else if (route == ROUTE_READ)
        flow_enter_new(flow, &reading, sizeof(struct reading),
                       is_probing(flow) ? PROBE_SECONDS : FLOW_OPENING_SECONDS);
    else if (flow->to.protocol == PROTOCOL_HTTP)
        session_start_plain(flow, false); /* to say why, in a 403 */
    else
        flow_refuse(flow, flow->verdict, NULL);
}
