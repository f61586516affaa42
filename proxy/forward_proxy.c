#include "proxy/forward_proxy.h"

#include "proxy/exchange/local_reply.h"
#include "proxy/exchange/session.h"
#include "proxy/sniff.h"
#include "proxy/tunnel/tunnel.h"
#include "wire/http/http1.h"
#include "wire/socks5.h"

#include <stdlib.h>
#include <string.h>

struct greeting {
    struct http1_scan scan;
    bool socks_greeted;
    connect_reply_fn *reply;
    struct dial *vetting;
};

static void reply_to_connect(struct flow *flow, const struct log_decision *failure)
{
    struct buffer *out = &flow_client(flow)->out;
    if (failure)
        local_reply_write(out, failure, local_reply_error_status(failure->error));
    else
        buffer_add(out, TEXT("HTTP/1.1 200 Connection established\r\n\r\n"));
}

static void reply_to_socks(struct flow *flow, const struct log_decision *failure)
{
    enum socks5_reply reply = SOCKS5_SUCCEEDED;
    if (failure && !failure->error)
        reply = SOCKS5_NOT_ALLOWED;
    else if (failure)
        reply = strcmp(failure->error, "refused") == 0 ? SOCKS5_REFUSED : SOCKS5_HOST_UNREACHABLE;
    socks5_write_reply(&flow_client(flow)->out, reply);
}

/*
 * Where the first bytes decide, the client must be told to go on before the origin is dialled.
 * The addresses are vetted first, so that a refusal can still be explained in the reply.
 */
static void take_destination(struct flow *flow, struct greeting *greeting, const struct host *host,
                             uint16_t port, connect_reply_fn *reply)
{
    /* A client that resolves for itself, as curl does for socks5://, asks for a stand-in. */
    struct host name;
    bool is_fake_ip = fake_ips_find(&flow_proxy(flow)->fake_ips, &host->address, &name);
    flow_set_destination(flow, is_fake_ip ? &name : host, port);
    enum gates_route route = flow_route(flow);
    const char *detail = NULL;
    struct verdict verdict = proxy_admit(flow_proxy(flow), flow_verdict(flow), &detail);
    if (route == ROUTE_ASK) {
        /* Nothing is looked up, so there is nothing to vet. The first bytes shape the question. */
        reply(flow, NULL);
        conn_flush(flow_client(flow));
        sniff_start(flow);
    } else if (!verdict_passes(verdict)) {
        flow_deny(flow, verdict, detail);
        tunnel_fail(flow, &(struct monitor_reply){.verdict = verdict, .detail = detail}, reply);
    } else if (route == ROUTE_RAW) {
        tunnel_start(flow, reply);
    } else if ((greeting->vetting = dial_new(flow, DIAL_VET_ONLY, false))) {
        greeting->reply = reply;
        deadline_stop(flow_deadline(flow));
    } else {
        flow_refuse_memory(flow);
    }
}

static void await_vetting(struct flow *flow, struct greeting *greeting)
{
    enum dial_state state = dial_step(greeting->vetting, NULL);
    if (state == DIAL_DONE) {
        greeting->reply(flow, NULL);
        conn_flush(flow_client(flow));
        sniff_start(flow);
    } else if (state == DIAL_FAILED) {
        tunnel_fail(flow, dial_outcome(greeting->vetting), greeting->reply);
    }
}

static void refuse_malformed(struct flow *flow, struct text target, struct http_fault fault)
{
    struct log_decision record = flow_record(flow);
    record.verdict = local_reply_verdict(fault);
    record.unparsed = target;
    record.detail = fault.detail;
    flow_log_malformed(flow, &record);
    if (fault.status)
        local_reply_write(&flow_client(flow)->out, &record, fault.status);
    flow_linger_close(flow, "policy");
}

/* Both return whether they need more input. */
static bool read_connect(struct flow *flow, struct greeting *greeting, struct text input)
{
    CLEANUP(message_free) struct message request = {0};
    struct http_fault fault = {400, "the target of CONNECT is not HOST:PORT"};
    struct host host;
    uint16_t port = 0;
    size_t used = 0;
    enum parse_result result = http1_parse_request(&greeting->scan, input, &request, &used, &fault);
    if (result == PARSE_MORE)
        return true;
    if (result == PARSE_BAD || !host_parse_authority(request.authority, 0, &host, &port)) {
        refuse_malformed(flow, request.authority, fault);
        return false;
    }
    conn_consume(flow_client(flow), used);
    take_destination(flow, greeting, &host, port, reply_to_connect);
    return false;
}

static bool read_socks(struct flow *flow, struct greeting *greeting, struct text input)
{
    struct socks5_request request = {.fault = "the client offers only SOCKS5 with authentication"};
    struct conn *client = flow_client(flow);
    bool greeted = greeting->socks_greeted;
    size_t used = 0;
    flow_notes(flow)->via = "socks5";
    enum parse_result result = greeted ? socks5_parse_request(input, &request, &used)
                                       : socks5_parse_greeting(input, &used);
    if (result == PARSE_MORE)
        return true;
    if (!greeted)
        socks5_write_choice(&client->out, result == PARSE_DONE);
    else if (result == PARSE_BAD)
        socks5_write_reply(&client->out, request.reply);
    if (result == PARSE_BAD) {
        refuse_malformed(flow, TEXT(""), (struct http_fault){0, request.fault});
        return false;
    }
    conn_consume(client, used);
    if (greeted) {
        take_destination(flow, greeting, &request.host, request.port, reply_to_socks);
    } else {
        greeting->socks_greeted = true;
        task_schedule(flow_task(flow));
    }
    return false;
}

static void greeting_step(struct flow *flow)
{
    const struct text connect = TEXT("CONNECT ");
    struct greeting *greeting = flow_stage_state(flow);
    struct conn *client = flow_client(flow);
    if (greeting->vetting) {
        await_vetting(flow, greeting);
        return;
    }
    conn_flush(client);
    conn_fill(client, HTTP1_INPUT_MAX);
    struct text input = buffer_text(&client->in);
    bool needs_more = text_starts(connect, input);
    if (greeting->socks_greeted || (input.length && input.data[0] == SOCKS5_VERSION))
        needs_more = read_socks(flow, greeting, input);
    else if (text_starts(input, connect))
        needs_more = read_connect(flow, greeting, input);
    else if (!needs_more)
        session_start_plain(flow, true);
    if (needs_more && (client->ended || (flow_proxy(flow)->draining && input.length == 0)))
        flow_close(flow, "done");
}

static void greeting_release(struct flow *flow, bool reset UNUSED)
{
    struct greeting *greeting = flow_stage_state(flow);
    dial_free(greeting->vetting);
    free(greeting);
}

static bool greeting_rejudge(struct flow *flow)
{
    return !flow_to(flow)->host.length || flow_route(flow) != ROUTE_REFUSED;
}

void forward_proxy_start(struct flow *flow)
{
    static const struct flow_ops stage = {greeting_step, greeting_release, greeting_rejudge, false};
    flow_notes(flow)->via = "proxy";
    flow_enter(flow, &stage, sizeof(struct greeting), FLOW_OPENING_SECONDS);
}
