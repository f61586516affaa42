/* Serves an HTTP/1.x client: one exchange at a time, so pipelined requests wait their turn. */
#include "proxy/exchange/downstream.h"

#include "proxy/exchange/upstream.h"
#include "proxy/tunnel/host_check.h"

#include <stdlib.h>

/* A client that has half-closed cannot be told from one that has left, until it is written to. */
#define HALF_CLOSED_SECONDS 300

struct client1 {
    struct exchange *exchange;
    struct http1_scan scan;
    struct http1_body reader;
    enum framing framing; /* of the response, as we send it */
    bool relaying;
    bool in_head;   /* part of a head has come, and the clock is running */
    bool continued; /* the client has had its 100 Continue */
    bool upgraded, closes, answered;
};

static void send_interim(struct exchange *exchange, const struct message *interim)
{
    struct client1 *client = exchange->flow->state;
    client->continued |= interim->status == 100;
    if (exchange->request.version != 10)
        http1_write_response(&exchange->flow->client.out, interim, FRAMING_NONE, false, 11);
}

/* Returns whether there now is an exchange. */
static bool read_head(struct flow *flow, struct client1 *client)
{
    CLEANUP(message_free) struct message request = {0};
    struct text input = buffer_text(&flow->client.in);
    struct http_fault fault;
    size_t used = 0;
    if (input.length == 0 || conn_backlog(&flow->client) >= LINK_WINDOW)
        return false;
    enum parse_result result = http1_parse_request(&client->scan, input, &request, &used, &fault);
    if (result == PARSE_MORE && http1_sniff(input) == PARSE_BAD && !text_has(input, '\n') &&
        input.data[0] != '\r') {
        result = PARSE_BAD;
        fault = (struct http_fault){400, "the client does not speak HTTP/1"};
    }
    if (result == PARSE_MORE) {
        if (!client->in_head)
            deadline_set(&flow->deadline, FLOW_OPENING_SECONDS);
        client->in_head = true;
        return false;
    }
    *client = (struct client1){.relaying = client->relaying,
                               .exchange = exchange_new(flow, send_interim)};
    flow->client.failed |= !client->exchange;
    if (!client->exchange)
        return false;
    client->closes = result == PARSE_BAD || request.closes;
    if (result == PARSE_BAD) {
        if (client->relaying)
            flow_restart(flow);
        exchange_reject(client->exchange, fault);
        client->exchange->upload.failed = true;
        return true;
    }
    conn_consume(&flow->client, used);
    client->exchange->request = request;
    http1_body_start(&client->reader, &request);
    request = (struct message){0};
    exchange_begin(client->exchange, client->relaying);
    return true;
}

static void read_body(struct flow *flow, struct client1 *client, struct exchange *exchange)
{
    struct http_fault fault = {0};
    if (exchange->upgraded && !client->upgraded) {
        client->upgraded = client->closes = true;
        http1_body_start(&client->reader, &exchange->response);
    }
    if (exchange->upload.ended || exchange->upload.failed)
        return;
    if (body_read_http1(&exchange->upload, &client->reader, &flow->client, &fault) ||
        exchange->upload.ended)
        exchange_stir(exchange);
    if (!exchange->upload.failed)
        return;
    client->closes = true;
    if (fault.detail)
        exchange_reject(exchange, fault);
    else
        flow->client.failed = true;
}

static enum framing framing_for(const struct exchange *exchange)
{
    enum framing framing = exchange->response.framing;
    return framing == FRAMING_STREAM && exchange->request.version == 10 ? FRAMING_TO_CLOSE
                                                                        : framing;
}

static void write_head(struct flow *flow, struct client1 *client, struct exchange *exchange)
{
    /* A client that was waiting for leave to send its body may now never send it. */
    bool may_skip_body = !exchange->upload.ended && !client->continued &&
                         message_find(&exchange->request, TEXT("expect"));
    client->framing = framing_for(exchange);
    client->closes |= may_skip_body || client->framing == FRAMING_TO_CLOSE ||
                      flow->sandbox->draining ||
                      (!client->relaying && !verdict_passes(flow->verdict));
    http1_write_response(&flow->client.out, &exchange->response,
                         client->upgraded ? FRAMING_NONE : client->framing, client->closes,
                         exchange->request.version);
    exchange->head_sent = true;
}

static void write_response(struct flow *flow, struct client1 *client, struct exchange *exchange)
{
    struct body *download = &exchange->download;
    size_t waiting = body_peek(download).length;
    if (exchange->responded && !exchange->head_sent)
        write_head(flow, client, exchange);
    if (exchange->responded && !client->answered)
        client->answered = body_write_http1(download, client->framing, &flow->client);
    if (conn_flush(&flow->client) && exchange->responded && body_peek(download).length)
        task_schedule(&flow->task);
    if (body_peek(download).length < waiting)
        exchange_stir(exchange);
    if (client->answered && client->closes)
        conn_finish(&flow->client, download->ragged);
}

/* With the workload gone, nobody waits for the answer. */
static bool is_delivered(const struct flow *flow, const struct exchange *exchange)
{
    return flow->sandbox->gone && flow->client.ended && exchange->phase == EXCHANGE_SENT &&
           body_is_done(&exchange->upload) && !conn_backlog(&exchange->origin->wire);
}

static void serve(struct flow *flow, struct client1 *client, struct exchange *exchange)
{
    read_body(flow, client, exchange);
    write_response(flow, client, exchange);
    bool flushed = !conn_backlog(&flow->client);
    if (flow->client.failed || flow->client.broken) {
        flow_abort(flow, client->answered ? "done" : "client-reset");
    } else if (exchange->download.failed && !body_peek(&exchange->download).length && flushed) {
        flow_abort(flow, exchange->why ? exchange->why : "origin-reset");
    } else if (is_delivered(flow, exchange)) {
        flow_close(flow, "done");
    } else if (!client->answered || exchange->phase != EXCHANGE_OVER ||
               !(exchange->upload.ended || client->closes) || (client->closes && !flushed)) {
        deadline_set(&flow->deadline, flow->client.ended ? HALF_CLOSED_SECONDS : FLOW_IDLE_SECONDS);
    } else if (client->closes) {
        flow_linger_close(flow, "done");
    } else {
        exchange_free(exchange);
        client->exchange = NULL;
        deadline_set(&flow->deadline, FLOW_IDLE_SECONDS);
        if (buffer_length(&flow->client.in) || flow->client.ended || flow->sandbox->draining)
            task_schedule(&flow->task);
    }
}

static void client1_step(struct flow *flow)
{
    struct client1 *client = flow->state;
    struct conn *conn = &flow->client;
    conn_flush(conn);
    conn_fill(conn, HTTP1_INPUT_MAX);
    if (client->exchange || read_head(flow, client))
        serve(flow, client, client->exchange);
    else if (conn->failed || conn->broken)
        flow_abort(flow, "client-reset");
    else if (conn_backlog(conn) == 0 &&
             (conn->ended || (flow->sandbox->draining && !client->in_head)))
        flow_close(flow, "done");
}

static void client1_release(struct flow *flow, bool reset UNUSED)
{
    struct client1 *client = flow->state;
    exchange_free(client->exchange);
    message_free(&client->reader.trailers);
    free(client);
}

bool downstream_rejudge(struct flow *flow)
{
    flow->verdict = policy_judge_connection(flow->sandbox->policy, &flow->to);
    return verdict_passes(flow->verdict) && recheck_claimed_host(flow);
}

static bool client1_rejudge(struct flow *flow)
{
    struct client1 *client = flow->state;
    bool connection_passes = !flow->to.host.length || downstream_rejudge(flow);
    return (!client->exchange || exchange_rejudge(client->exchange)) && connection_passes;
}

void h1_downstream_start(struct flow *flow, bool relaying)
{
    static const struct flow_ops stage = {client1_step, client1_release, client1_rejudge, false};
    /* A browser opens TLS connections ahead of its need. */
    struct client1 *client = flow_enter_new(
        flow, &stage, sizeof *client, flow->inspected ? FLOW_IDLE_SECONDS : FLOW_OPENING_SECONDS);
    if (client)
        client->relaying = relaying;
}
