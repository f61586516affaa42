#include "proxy/forward_proxy.h"

#include "ipc/fake_ip.h"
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
    connect_reply_fn *herald;
    struct dial *vetting;
};

static void herald_connect(struct flow *flow, const struct entry *failure)
{
    if (failure)
        local_reply_write(&flow->client.out, failure, local_reply_error_status(failure->error));
    else
        buffer_add(&flow->client.out, TEXT("HTTP/1.1 200 Connection established\r\n\r\n"));
}

static void herald_socks(struct flow *flow, const struct entry *failure)
{
    enum socks5_reply reply = SOCKS5_SUCCEEDED;
    if (failure && !failure->error)
        reply = SOCKS5_NOT_ALLOWED;
    else if (failure)
        reply = strcmp(failure->error, "refused") == 0 ? SOCKS5_REFUSED : SOCKS5_HOST_UNREACHABLE;
    socks5_write_reply(&flow->client.out, reply);
}

/*
 * Where the first bytes decide, the client must be told to go on before the origin is dialled.
 * The addresses are vetted first, so that a refusal can still be put into words.
 */
static void greeting_take_destination(struct flow *flow, struct greeting *greeting,
                                      connect_reply_fn *herald)
{
    /* A client that resolves for itself, as curl does for socks5://, asks for a stand-in. */
    struct host name;
    if (stand_ins_find(flow->sandbox->stand_ins, &flow->to.host.address, &name))
        flow->to.host = name;
    enum gates_route route = route_choose(flow);
    if (route == ROUTE_RAW) {
        tunnel_start(flow, herald);
    } else if (route == ROUTE_REFUSED) {
        tunnel_fail(flow, &(struct dial_outcome){.verdict = flow->verdict}, herald);
    } else if ((greeting->vetting =
                    dial_new(flow->sandbox, &flow->to, DIAL_VET_ONLY, &flow->task))) {
        greeting->herald = herald;
        deadline_stop(&flow->deadline);
        task_schedule(&flow->task);
    } else {
        flow_refuse_memory(flow);
    }
}

static void greeting_vet(struct flow *flow, struct greeting *greeting)
{
    enum dial_state state = dial_step(greeting->vetting, NULL);
    if (state == DIAL_DONE) {
        greeting->herald(flow, NULL);
        conn_flush(&flow->client);
        route_start(flow);
    } else if (state != DIAL_BUSY) {
        tunnel_fail(flow, dial_outcome(greeting->vetting), greeting->herald);
    }
}

static void greeting_refuse(struct flow *flow, struct text target, struct http_fault fault)
{
    flow->to = (struct destination){0};
    struct entry entry = flow_entry(flow);
    entry.verdict = local_reply_verdict(fault);
    entry.unparsed = target;
    entry.detail = fault.detail;
    entry_write(flow->sandbox, &entry);
    if (fault.status)
        local_reply_write(&flow->client.out, &entry, fault.status);
    flow_linger_close(flow, "policy");
}

/* Both return whether they need more input. */
static bool greeting_read_connect(struct flow *flow, struct greeting *greeting, struct text input)
{
    CLEANUP(message_free) struct message request = {0};
    struct http_fault fault = {400, "the target of CONNECT is not HOST:PORT"};
    size_t used = 0;
    enum parse_result result = http1_parse_request(&greeting->scan, input, &request, &used, &fault);
    if (result == PARSE_MORE)
        return true;
    if (result == PARSE_BAD ||
        !host_parse_authority(request.authority, 0, &flow->to.host, &flow->to.port)) {
        greeting_refuse(flow, request.authority, fault);
        return false;
    }
    conn_consume(&flow->client, used);
    greeting_take_destination(flow, greeting, herald_connect);
    return false;
}

static bool greeting_read_socks(struct flow *flow, struct greeting *greeting, struct text input)
{
    struct socks5_request request = {.fault = "the client offers only SOCKS5 with authentication"};
    bool greeted = greeting->socks_greeted;
    size_t used = 0;
    flow->via = "socks5";
    enum parse_result result = greeted ? socks5_parse_request(input, &request, &used)
                                       : socks5_parse_greeting(input, &used);
    if (result == PARSE_MORE)
        return true;
    if (!greeted)
        socks5_write_choice(&flow->client.out, result == PARSE_DONE);
    else if (result == PARSE_BAD)
        socks5_write_reply(&flow->client.out, request.reply);
    if (result == PARSE_BAD) {
        greeting_refuse(flow, TEXT(""), (struct http_fault){0, request.fault});
        return false;
    }
    conn_consume(&flow->client, used);
    if (greeted) {
        flow->to.host = request.host;
        flow->to.port = request.port;
        greeting_take_destination(flow, greeting, herald_socks);
    } else {
        greeting->socks_greeted = true;
        task_schedule(&flow->task);
    }
    return false;
}

static void greeting_step(struct flow *flow)
{
    const struct text connect = TEXT("CONNECT ");
    struct greeting *greeting = flow->state;
    if (greeting->vetting) {
        greeting_vet(flow, greeting);
        return;
    }
    conn_flush(&flow->client);
    conn_fill(&flow->client, HTTP1_INPUT_MAX);
    struct text input = buffer_text(&flow->client.in);
    bool needs_more = text_starts(connect, input);
    if (greeting->socks_greeted || (input.length && input.data[0] == SOCKS5_VERSION))
        needs_more = greeting_read_socks(flow, greeting, input);
    else if (text_starts(input, connect))
        needs_more = greeting_read_connect(flow, greeting, input);
    else if (!needs_more)
        session_start_plain(flow, true);
    if (needs_more && (flow->client.ended || (flow->sandbox->draining && input.length == 0)))
        flow_close(flow, "done");
}

static void greeting_release(struct flow *flow, bool reset UNUSED)
{
    struct greeting *greeting = flow->state;
    dial_free(greeting->vetting);
    free(greeting);
}

static bool greeting_rejudge(struct flow *flow)
{
    return !flow->to.host.length || route_choose(flow) != ROUTE_REFUSED;
}

void forward_proxy_start(struct flow *flow)
{
    static const struct flow_ops stage = {greeting_step, greeting_release, greeting_rejudge, false};
    flow->via = "proxy";
    flow_enter_new(flow, &stage, sizeof(struct greeting), FLOW_OPENING_SECONDS);
}
