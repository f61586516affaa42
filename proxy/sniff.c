#include "proxy/sniff.h"

#include "proxy/exchange/inspect.h"
#include "proxy/exchange/session.h"
#include "proxy/flow/host_check.h"
#include "proxy/tunnel/tunnel.h"
#include "wire/client_hello.h"
#include "wire/http/http1.h"

#include <stdlib.h>

/* In audit mode, or before a question, how long a silent client on an unusual port has to speak. */
#define PROBE_SECONDS 0.25

struct sniffer {
    struct hello_scan scan;
    struct monitor_call question; /* idle unless the flow waits for a person's answer */
};

static bool needs_yes(const struct flow *flow)
{
    return flow_needs_yes(flow, flow_verdict(flow), NULL);
}

static void ask(struct flow *flow)
{
    struct sniffer *sniffer = flow_stage_state(flow);
    deadline_stop(flow_deadline(flow));
    flow_ask(flow, &sniffer->question, NULL);
}

/* A fatal access_denied alert (RFC 8446 section 6), which clients show by name. */
static void refuse_hello(struct flow *flow, struct verdict verdict, const char *detail)
{
    flow_deny(flow, verdict, detail);
    buffer_add(&flow_client(flow)->out, TEXT("\x15\x03\x03\x00\x02\x02\x31"));
    flow_linger_close(flow, "policy");
}

static void take_other(struct flow *flow)
{
    struct verdict verdict = flow_judge(flow, PROTOCOL_TCP);
    if (verdict_passes(verdict))
        tunnel_start(flow, NULL);
    else if (needs_yes(flow))
        ask(flow);
    else
        flow_refuse(flow, verdict, "the client spoke neither TLS nor HTTP/1");
}

static void take_hello(struct flow *flow, const struct hello *hello)
{
    const struct destination *to = flow_to(flow);
    const char *detail = NULL;
    struct verdict verdict = flow_judge(flow, PROTOCOL_TLS);
    flow_notes(flow)->ech = hello->ech;
    /* Audit mode must let through, and so learn, other protocols that use TLS with no SNI. */
    if (hello->name_length == 0 && !to->host.address.version && to->port != 443 &&
        (verdict.decision == DECISION_AUDIT ||
         (needs_yes(flow) && policy_mode(flow_policy(flow)) == MODE_ASK))) {
        take_other(flow);
        return;
    }
    if (verdict_passes(verdict) || needs_yes(flow))
        verdict = check_sni(flow, hello_name(hello), &detail);
    if (flow_needs_yes(flow, verdict, NULL))
        ask(flow);
    else if (!verdict_passes(verdict))
        refuse_hello(flow, verdict, detail);
    else if (policy_inspects(flow_policy(flow), to))
        inspect_start(flow, hello);
    else
        tunnel_start_tls(flow, hello->size);
}

static bool is_probing(const struct flow *flow)
{
    return flow_to(flow)->protocol == PROTOCOL_TCP &&
           (flow_verdict(flow).decision == DECISION_AUDIT || needs_yes(flow));
}

static void take_silence(struct flow *flow)
{
    if (is_probing(flow) || buffer_length(&flow_client(flow)->in))
        take_other(flow);
    else
        flow_close(flow, flow_deadline(flow)->passed ? "timeout" : "done");
}

/* A client of raw TCP may have sent all that it has, half-closed, and still be there. */
static bool has_left(struct flow *flow)
{
    const struct conn *client = flow_client(flow);
    bool may_half_close = flow_to(flow)->protocol == PROTOCOL_TCP && buffer_length(&client->in);
    return client->broken || client->failed || flow_proxy(flow)->workload_gone ||
           (client->ended && !may_half_close);
}

/* Returns true if the first bytes are to be judged again. Otherwise it may have ended the flow. */
static bool await_answer(struct flow *flow, struct sniffer *sniffer)
{
    const struct monitor_reply *reply = &sniffer->question.reply;
    bool is_raw = flow_to(flow)->protocol == PROTOCOL_TCP;
    enum ask_state state = flow_await_answer(flow, &sniffer->question, NULL);
    if (state == ASK_WAITING) {
        if (has_left(flow))
            flow_refuse(flow, flow_verdict(flow), ASK_CLIENT_LEFT);
        return false;
    }
    if (state == ASK_REFUSED) {
        (is_raw ? flow_refuse : refuse_hello)(flow, reply->verdict, reply->detail);
        return false;
    }
    flow_stop_asking(flow, &sniffer->question);
    sniffer->scan = (struct hello_scan){0};
    if (is_raw)
        take_other(flow);
    return !is_raw;
}

static void sniff_step(struct flow *flow)
{
    struct sniffer *sniffer = flow_stage_state(flow);
    struct hello_scan *scan = &sniffer->scan;
    struct conn *client = flow_client(flow);
    struct hello hello;
    conn_flush(client);
    conn_fill(client, HELLO_SIZE_MAX + 1);
    if (sniffer->question.state != CALL_IDLE && !await_answer(flow, sniffer))
        return;
    struct text input = buffer_text(&client->in);
    enum hello_result tls = input.length ? hello_read(scan, input, &hello) : HELLO_MORE;
    enum parse_result http = tls == HELLO_NOT_TLS ? http1_sniff(input) : PARSE_MORE;
    if (client->in.failed) {
        flow_refuse_memory(flow);
    } else if (tls == HELLO_DONE) {
        take_hello(flow, &hello);
    } else if (tls == HELLO_BAD) {
        flow_judge(flow, PROTOCOL_TLS);
        refuse_hello(flow, verdict_deny(REASON_BAD_REQUEST), hello.fault);
    } else if (http == PARSE_DONE || (http == PARSE_MORE && client->paused) ||
               (needs_yes(flow) && text_starts(input, TEXT("PRI * HTTP/2.0")))) {
        flow_judge(flow, PROTOCOL_HTTP);
        session_start_plain(flow, false);
    } else if (http == PARSE_BAD && flow_to(flow)->protocol == PROTOCOL_HTTP &&
               flow_verdict(flow).decision == DECISION_ALLOW) {
        session_start_plain(flow, false); /* which tells the client what is wrong */
    } else if (http == PARSE_BAD) {
        take_other(flow);
    } else if (client->ended || flow_deadline(flow)->passed) {
        take_silence(flow);
    }
}

static void sniff_release(struct flow *flow, bool reset UNUSED)
{
    struct sniffer *sniffer = flow_stage_state(flow);
    flow_stop_asking(flow, &sniffer->question);
    free(sniffer);
}

/* A flow that waits for an answer is judged again when it has one. */
static bool sniff_rejudge(struct flow *flow)
{
    const struct sniffer *sniffer = flow_stage_state(flow);
    return sniffer->question.state != CALL_IDLE || flow_route(flow) != ROUTE_REFUSED;
}

void sniff_start(struct flow *flow)
{
    static const struct flow_ops stage = {sniff_step, sniff_release, sniff_rejudge, true};
    enum gates_route route = flow_route(flow);
    const char *detail = NULL;
    struct verdict verdict = proxy_admit(flow_proxy(flow), flow_verdict(flow), &detail);
    if (route == ROUTE_REFUSED && flow_to(flow)->protocol == PROTOCOL_HTTP)
        session_start_plain(flow, false); /* to say why, in a 403 */
    else if (!verdict_passes(verdict) && route != ROUTE_ASK)
        flow_refuse(flow, verdict, detail);
    else if (route == ROUTE_RAW)
        tunnel_start(flow, NULL);
    else
        flow_enter(flow, &stage, sizeof(struct sniffer),
                   is_probing(flow) ? PROBE_SECONDS : FLOW_OPENING_SECONDS);
}
