/* Drives an HTTP/1.1 connection to an origin: one exchange at a time, both bodies at once. */
#include "proxy/exchange/upstream.h"

#include "rules/method.h"
#include "wire/http/parent_proxy.h"

#include <stdlib.h>

/* All of it is about the current exchange. */
struct h1_upstream {
    struct http1_scan scan;
    struct http1_body reader;
    enum framing framing; /* of the upload */
    bool request_is_queued;
    bool upgraded;
    bool closes;      /* the connection will carry no other request */
    bool is_complete; /* the exchange has left the connection ready for another */
};

static bool is_to_parent(const struct upstream *upstream)
{
    return upstream->outcome.parent && flow_to(upstream->session->flow)->protocol == PROTOCOL_HTTP;
}

/*
 * Many servers do not read a body that the method has no use for, or that they answered before
 * asking for. They would take it for the next request, which nobody has judged.
 */
static bool body_might_go_unread(const struct message *request)
{
    return message_has_body(request) && (!methods_have(TEXT("POST,PUT,PATCH"), request->method) ||
                                         message_find(request, TEXT("expect")));
}

static void write_head(struct upstream *upstream, struct h1_upstream *origin,
                       struct exchange *exchange)
{
    struct outgoing_head head;
    if (!exchange_release(exchange, &head))
        return;
    struct message *request = &head.message;
    origin->framing = request->framing;
    origin->closes = body_might_go_unread(request) || exchange_upload(exchange)->ends_connection ||
                     is_to_parent(upstream) || (upstream->is_mirror && request->closes);
    if (!is_to_parent(upstream)) {
        http1_write_request(&upstream->conn.out, request, origin->closes);
    } else if (exchange_charge(exchange, UPLOAD, request->method.length + request->target.length)) {
        /* The monitor writes the request line, and says that the connection closes. */
        dial_send_line(upstream->dial, request->method, request->target);
        request->accepts_trailers = false;
        http1_write_request_fields(&upstream->conn.out, request, false);
    }
    outgoing_head_free(&head);
}

static void send_request(struct upstream *upstream, struct h1_upstream *origin,
                         struct exchange *exchange)
{
    struct conn *conn = &upstream->conn;
    conn_flush(conn);
    size_t before = conn_backlog(conn);
    write_head(upstream, origin, exchange);
    if (!exchange_is_sent(exchange))
        return;
    struct body *upload = exchange_upload(exchange);
    if (!origin->request_is_queued)
        origin->request_is_queued = body_write_http1(upload, origin->framing, conn);
    if (!exchange_charge(exchange, UPLOAD, conn_backlog(conn) - before))
        return;
    if (conn_flush(conn) && !origin->request_is_queued &&
        (body_peek(upload).length || body_is_done(upload)))
        task_schedule(conn->owner);
    if (origin->upgraded && origin->request_is_queued)
        conn_finish(conn, false);
}

/* Only the parent can ask for its credentials, and Squid marks the replies that are its own. */
static bool fail_for_parent(struct upstream *upstream, struct exchange *exchange,
                            const struct message *response)
{
    const struct monitor_reply *route = &upstream->outcome;
    struct flow *flow = upstream->session->flow;
    struct error words;
    if (response->status != 407 &&
        !(response->status >= 400 && message_find(response, TEXT("x-squid-error"))))
        return false;
    const char *error =
        parent_describe_refusal(response->status, route->parent == PARENT_ADDRESS, &words);
    struct proxy_request demote = {.type = REQUEST_DEMOTE,
                                   .demote = {flow_to(flow)->host, route->address}};
    bool has_other_address = response->status >= 500 && route->parent == PARENT_ADDRESS &&
                             route->has_more_addresses &&
                             monitor_send(&flow_proxy(flow)->monitor, &demote);
    if (!has_other_address || !exchange_retry(exchange))
        exchange_error(exchange, error, words.message);
    return true;
}

static void start_response(struct upstream *upstream, struct h1_upstream *origin,
                           struct message *response)
{
    origin->upgraded = response->status == 101;
    if (origin->upgraded) {
        origin->request_is_queued = false;
        origin->framing = response->framing = FRAMING_TO_CLOSE;
        task_schedule(upstream->conn.owner); /* the client may have sent bytes already */
    }
    origin->closes |= response->closes || origin->upgraded;
    response->closes = origin->closes && upstream->is_mirror;
    http1_body_start(&origin->reader, response);
}

/* Returns whether it read a head, and the exchange is still on this connection. */
static bool receive_head(struct upstream *upstream, struct h1_upstream *origin,
                         struct exchange *exchange)
{
    CLEANUP(message_free) struct message response = {0};
    struct conn *conn = &upstream->conn;
    struct http_fault fault;
    size_t used = 0;
    enum parse_result result =
        http1_parse_response(&origin->scan, buffer_text(&conn->in),
                             exchange_request(exchange)->method, &response, &used, &fault);
    if (result == PARSE_BAD)
        exchange_error(exchange, "bad-response", fault.detail);
    else if (result == PARSE_MORE && conn->ended)
        upstream_lose(upstream, "the origin closed the connection without an answer");
    if (result != PARSE_DONE ||
        (is_to_parent(upstream) && fail_for_parent(upstream, exchange, &response)) ||
        !exchange_charge(exchange, DOWNLOAD, used))
        return false;
    conn_consume(conn, used);
    if (response.status >= 200 || response.status == 101)
        start_response(upstream, origin, &response);
    upstream_respond(upstream, exchange, &response);
    return exchange_is_sent(exchange);
}

static void receive_response(struct upstream *upstream, struct h1_upstream *origin,
                             struct exchange *exchange)
{
    struct conn *conn = &upstream->conn;
    struct body *download = exchange_download(exchange);
    struct http_fault fault = {0, "the origin closed the connection before the end of the body"};
    while (!exchange_has_response(exchange))
        if (!receive_head(upstream, origin, exchange))
            return;
    size_t before = body_peek(download).length;
    if (!exchange_charge(exchange, DOWNLOAD,
                         body_read_http1(download, &origin->reader, conn, &fault))) {
        buffer_truncate(&download->bytes, before);
        return;
    }
    /* An origin that has answered may still want the rest of the request. */
    bool is_sent = origin->request_is_queued && !conn_backlog(conn);
    if (download->failed) {
        exchange_error(exchange, "reset", fault.detail);
    } else if (download->ended && (is_sent || conn->broken || (conn->ended && !origin->upgraded))) {
        origin->is_complete = is_sent;
        exchange_finish(exchange);
    }
}

static void h1_step(struct upstream *upstream)
{
    struct conn *conn = &upstream->conn;
    struct exchange *exchange =
        list_empty(&upstream->exchanges) ? NULL : exchange_at(upstream->exchanges.next);
    http1_fill(conn, exchange ? exchange_download(exchange) : NULL);
    /* Some servers answer before they are asked. Bytes between requests belong to none of them. */
    bool is_unusable = buffer_length(&conn->in) ? upstream->has_answered : conn->ended;
    if (is_unusable && !(exchange && exchange_is_sent(exchange))) {
        upstream_lose(upstream, "the origin closed the connection");
        return;
    }
    if (exchange)
        send_request(upstream, upstream->driver, exchange);
    if (exchange && exchange_is_sent(exchange))
        receive_response(upstream, upstream->driver, exchange);
}

static void h1_detach(struct upstream *upstream, struct exchange *exchange UNUSED)
{
    struct h1_upstream *origin = upstream->driver;
    struct conn *conn = &upstream->conn;
    upstream->resets |= !origin->request_is_queued || conn_backlog(conn);
    if (upstream->state == UPSTREAM_READY &&
        (!origin->is_complete || origin->closes || conn->ended || conn->broken ||
         buffer_length(&conn->in)))
        upstream_close(upstream);
    message_free(&origin->reader.trailers);
    *origin = (struct h1_upstream){0};
}

static bool h1_start(struct upstream *upstream)
{
    upstream->driver = calloc(1, sizeof(struct h1_upstream));
    return upstream->driver != NULL;
}

static void h1_release(struct upstream *upstream)
{
    free(upstream->driver);
}

const struct upstream_ops h1_upstream_ops = {h1_start, h1_step, h1_detach, h1_release};
