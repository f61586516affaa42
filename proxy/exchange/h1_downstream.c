/* Serves an HTTP/1.x client: one exchange at a time, so pipelined requests wait their turn. */
#include "proxy/exchange/session.h"

#include "proxy/exchange/upstream.h"

#include <stdlib.h>

/* A client that has half-closed cannot be told from one that has left, until it is written to. */
#define HALF_CLOSED_SECONDS 300

struct h1_downstream {
    struct exchange *exchange;
    struct http1_scan scan;
    struct http1_body reader;
    unsigned version;     /* of the request; 0 before the first */
    enum framing framing; /* of the response, as it is sent */
    bool in_head;         /* part of a head has come, and its deadline is running */
    bool awaits_continue; /* the client sent Expect, and has had no 100 Continue */
    bool closes;          /* this exchange is the last */
    bool response_is_queued;
};

static void send_head(struct http_session *session, struct exchange *exchange,
                      const struct message *head)
{
    struct h1_downstream *client = session->downstream;
    struct buffer *out = &session->client->out;
    bool upgrades = head->status == 101;
    if (head->status < 200 && !upgrades) {
        client->awaits_continue &= head->status != 100;
        if (client->version != 10)
            http1_write_response(out, head, FRAMING_NONE, false, 11);
        return;
    }
    if (upgrades)
        http1_body_start(&client->reader, head);
    client->framing =
        head->framing == FRAMING_STREAM && client->version == 10 ? FRAMING_TO_CLOSE : head->framing;
    /* A client that was waiting for 100 Continue may now never send its body. */
    bool may_skip_body = client->awaits_continue && !exchange_upload(exchange)->ended;
    client->closes |= head->closes || may_skip_body || client->framing == FRAMING_TO_CLOSE ||
                      session_is_closing(session) ||
                      (!session->is_forward_proxy && !verdict_passes(flow_verdict(session->flow)));
    http1_write_response(out, head, upgrades ? FRAMING_NONE : client->framing, client->closes,
                         client->version);
}

static void read_head(struct http_session *session, struct h1_downstream *client)
{
    CLEANUP(message_free) struct message request = {0};
    struct text input = buffer_text(&session->client->in);
    struct http_fault fault;
    size_t used = 0;
    enum parse_result result = http1_parse_request(&client->scan, input, &request, &used, &fault);
    if (result == PARSE_MORE && http1_sniff(input) == PARSE_BAD && !text_has(input, '\n') &&
        input.data[0] != '\r') {
        result = PARSE_BAD;
        fault = (struct http_fault){400, "the client does not speak HTTP/1"};
    }
    if (result == PARSE_MORE) {
        if (!client->in_head)
            deadline_set(flow_deadline(session->flow), FLOW_OPENING_SECONDS);
        client->in_head = true;
        return;
    }
    struct exchange *exchange = exchange_new(session);
    *client = (struct h1_downstream){
        .exchange = exchange,
        .version = result == PARSE_BAD ? 11 : request.version,
        .awaits_continue = message_find(&request, TEXT("expect")),
        .closes = result == PARSE_BAD || request.closes,
    };
    if (!exchange) {
        session->client->failed = true;
    } else if (result == PARSE_BAD) {
        if (session->is_forward_proxy)
            flow_restart(session->flow);
        exchange_reject(exchange, fault);
        exchange_upload(exchange)->failed = true;
    } else {
        conn_consume(session->client, used);
        http1_body_start(&client->reader, &request);
        *exchange_request(exchange) = request;
        request = (struct message){0};
        exchange_begin(exchange);
    }
}

static void read_body(struct http_session *session, struct h1_downstream *client)
{
    struct body *upload = exchange_upload(client->exchange);
    struct http_fault fault = {0};
    if (upload->ended || upload->failed)
        return;
    body_read_http1(upload, &client->reader, session->client, &fault);
    if (!upload->failed)
        return;
    client->closes = true;
    if (fault.detail)
        exchange_reject(client->exchange, fault);
    else
        session->client->failed = true;
}

/* HTTP/2 with prior knowledge (RFC 9113 section 3.3), as gRPC without TLS uses. */
static bool opens_with_http2(const struct http_session *session, const struct h1_downstream *client)
{
    return !client->version && list_empty(&session->upstreams) && !session->is_forward_proxy &&
           text_starts(buffer_text(&session->client->in), TEXT("PRI * HTTP/2.0"));
}

static bool h1_receive(struct http_session *session)
{
    struct h1_downstream *client = session->downstream;
    struct conn *conn = session->client;
    conn_flush(conn);
    http1_fill(conn, client->exchange ? exchange_upload(client->exchange) : NULL);
    if (opens_with_http2(session, client))
        return h2_downstream_start(session);
    if (!client->exchange && session->origin == ORIGIN_OPEN && buffer_length(&conn->in) &&
        conn_backlog(conn) < CONN_WINDOW)
        read_head(session, client);
    if (client->exchange)
        read_body(session, client);
    return true;
}

/* With the workload gone, nobody waits for the response. */
static bool is_delivered(struct http_session *session, struct exchange *exchange)
{
    if (!flow_proxy(session->flow)->workload_gone || !session->client->ended ||
        !exchange_is_sent(exchange))
        return false;
    return !session_has_unsent_bytes(session) && body_is_done(exchange_upload(exchange));
}

static void await_next_request(struct http_session *session, struct h1_downstream *client)
{
    exchange_free(client->exchange);
    client->exchange = NULL;
    deadline_set(flow_deadline(session->flow), FLOW_IDLE_SECONDS);
    if (buffer_length(&session->client->in) || session->client->ended ||
        session_is_closing(session))
        task_schedule(session->task);
}

static void send_response(struct http_session *session, struct h1_downstream *client)
{
    struct flow *flow = session->flow;
    struct conn *conn = session->client;
    struct exchange *exchange = client->exchange;
    struct body *download = exchange_download(exchange);
    if (exchange_has_response(exchange) && !client->response_is_queued)
        client->response_is_queued = body_write_http1(download, client->framing, conn);
    bool flushed = conn_flush(conn);
    if (flushed && exchange_has_response(exchange) && !client->response_is_queued &&
        (body_peek(download).length || body_is_done(download)))
        task_schedule(session->task);
    if (client->response_is_queued && client->closes)
        flushed = conn_finish(conn, download->truncated);
    bool is_broken = download->failed && !body_peek(download).length && flushed;
    if (conn->failed || conn->broken)
        flow_abort(flow, client->response_is_queued ? "done" : "client-reset");
    else if (is_broken && !exchange_has_response(exchange) && session->origin == ORIGIN_CLOSED)
        flow_linger_close(flow, "origin-reset");
    else if (is_broken)
        flow_abort(flow, exchange_close_reason(exchange));
    else if (is_delivered(session, exchange))
        flow_close(flow, "done");
    else if (!client->response_is_queued || !exchange_is_done(exchange) ||
             !(client->closes ? flushed : exchange_upload(exchange)->ended))
        deadline_set(flow_deadline(flow), conn->ended ? HALF_CLOSED_SECONDS : FLOW_IDLE_SECONDS);
    else if (client->closes)
        flow_linger_close(flow, "done");
    else
        await_next_request(session, client);
}

static void h1_send(struct http_session *session)
{
    struct h1_downstream *client = session->downstream;
    struct conn *conn = session->client;
    if (client->exchange)
        send_response(session, client);
    else if (conn->failed || conn->broken)
        flow_abort(session->flow, "client-reset");
    else if (session->origin != ORIGIN_OPEN)
        flow_linger_close(session->flow, "done");
    else if (!conn_backlog(conn) &&
             (conn->ended || (session_is_closing(session) && !client->in_head)))
        flow_close(session->flow, "done");
}

static void h1_release(struct http_session *session)
{
    struct h1_downstream *client = session->downstream;
    message_free(&client->reader.trailers);
    free(client);
}

bool h1_downstream_start(struct http_session *session)
{
    static const struct downstream_ops ops = {h1_receive, send_head, h1_send, h1_release};
    return session_set_downstream(session, &ops, sizeof(struct h1_downstream));
}
