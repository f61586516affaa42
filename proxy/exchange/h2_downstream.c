/*
 * Serves an HTTP/2 client. Each stream is an exchange, and what ends one leaves
 * the others alone.
 */
#include "proxy/exchange/downstream.h"

#include "proxy/exchange/h2_session.h"

#include <stdlib.h>

#define BROKE_RULES "the client broke the rules of HTTP/2"

struct client2 {
    nghttp2_session *session;
    struct list exchanges;
    struct http_fault fault; /* in the header block that is arriving */
    bool in_block;           /* and the clock is running */
    bool block_is_new, said_goodbye, failed;
};

static struct client2 *client_of(void *flow)
{
    return ((struct flow *)flow)->state;
}

static void send_interim(struct exchange *exchange, const struct message *interim)
{
    struct client2 *client = client_of(exchange->flow);
    struct http2_fields fields;
    http2_fields_render(&fields, interim, HTTP2_RESPONSE);
    client->failed |= nghttp2_is_fatal(nghttp2_submit_headers(client->session, NGHTTP2_FLAG_NONE,
                                                              exchange->client_stream, NULL,
                                                              fields.pairs, fields.count, NULL));
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct flow *flow = owner;
    struct client2 *client = client_of(flow);
    client->fault = (struct http_fault){0};
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    /*
     * Past the limit a request is refused in words. Far past it, even those take
     * too much memory.
     */
    bool has_room = flow->sandbox->exchange_count / 2 <= flow->sandbox->limits.connections;
    struct exchange *exchange = has_room ? exchange_new(flow, send_interim) : NULL;
    if (!exchange) {
        struct entry entry = flow_entry(flow);
        entry.verdict = verdict_deny(REASON_LIMIT);
        entry.detail = "too many requests are under way";
        entry_write(flow->sandbox, &entry);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    client->in_block = client->block_is_new = true;
    exchange->client_stream = frame->hd.stream_id;
    list_append(&client->exchanges, &exchange->client_link);
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, exchange) == 0
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length,
                     uint8_t flags UNUSED, void *owner)
{
    struct client2 *client = client_of(owner);
    struct exchange *exchange = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    bool is_head = frame->headers.cat == NGHTTP2_HCAT_REQUEST;
    struct http_fault fault;
    if (exchange && !client->fault.detail &&
        !http2_fields_add(is_head ? &exchange->request : &exchange->upload.trailers,
                          is_head ? HTTP2_REQUEST : HTTP2_TRAILERS,
                          (struct text){(const char *)name, name_length},
                          (struct text){(const char *)value, value_length}, &fault))
        client->fault = fault;
    return session_after_header(&((struct flow *)owner)->client);
}

static struct http_fault upload_fault(const struct body *upload)
{
    return upload->bytes.failed
               ? (struct http_fault){503, "the proxy is out of memory"}
               : (struct http_fault){400, "the body is not of the declared length"};
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct client2 *client = client_of(owner);
    bool is_block = frame->hd.type == NGHTTP2_HEADERS;
    bool ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    struct exchange *exchange =
        is_block || frame->hd.type == NGHTTP2_DATA
            ? nghttp2_session_get_stream_user_data(session, frame->hd.stream_id)
            : NULL;
    client->in_block = false;
    if (!exchange)
        return 0;
    if (is_block && frame->headers.cat == NGHTTP2_HCAT_REQUEST && !client->fault.detail &&
        http2_fields_finish(&exchange->request, HTTP2_REQUEST, ended, TEXT(""), &client->fault))
        exchange_begin(exchange, false);
    else if (is_block && client->fault.detail)
        exchange_reject(exchange, client->fault);
    if (ended)
        body_end(&exchange->upload);
    if (exchange->upload.failed && exchange->phase != EXCHANGE_OVER)
        exchange_reject(exchange, upload_fault(&exchange->upload));
    exchange_stir(exchange);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t stream,
                   const uint8_t *data, size_t length, void *owner UNUSED)
{
    struct exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);
    if (exchange)
        exchange_stir(exchange);
    return session_take_data(session, exchange ? &exchange->upload : NULL,
                             (struct text){(const char *)data, length})
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *owner)
{
    struct exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);
    if (exchange && exchange->phase == EXCHANGE_READING) {
        client_of(owner)->in_block = false;
        exchange_reject(exchange,
                        (struct http_fault){400, "the request breaks the rules of HTTP/2"});
    } else if (exchange && code == NGHTTP2_PROTOCOL_ERROR && !exchange->upload.ended &&
               exchange->phase != EXCHANGE_OVER) {
        exchange_reject(exchange, (struct http_fault){400, "the body breaks the rules of HTTP/2"});
    }
    exchange_free(exchange);
    return 0;
}

static ssize_t provide(nghttp2_session *session, int32_t stream, uint8_t *space, size_t size,
                       uint32_t *flags, nghttp2_data_source *source, void *owner UNUSED)
{
    struct exchange *exchange = source->ptr;
    ssize_t result = session_provide(session, stream, &exchange->download, space, size, flags);
    if (result > 0)
        exchange_stir(exchange);
    return result;
}

static bool tend(struct client2 *client, struct exchange *exchange)
{
    if (exchange->responded && !exchange->head_sent) {
        const nghttp2_data_provider provider = {.source.ptr = exchange, .read_callback = provide};
        bool is_empty = exchange->response.framing == FRAMING_NONE && !exchange->download.failed;
        struct http2_fields fields;
        http2_fields_render(&fields, &exchange->response, HTTP2_RESPONSE);
        exchange->head_sent = true;
        if (nghttp2_submit_response(client->session, exchange->client_stream, fields.pairs,
                                    fields.count, is_empty ? NULL : &provider) != 0)
            return false;
    }
    return session_tend_stream(client->session, exchange->client_stream, &exchange->upload,
                               &exchange->download, &exchange->flow->sandbox->wide_count);
}

static void client2_mind_clock(struct flow *flow, struct client2 *client)
{
    if (!client->in_block || client->block_is_new)
        deadline_set(&flow->deadline, client->in_block ? FLOW_OPENING_SECONDS : FLOW_IDLE_SECONDS);
    client->block_is_new = false;
}

/* Streams outlive the session only if nghttp2 ended it for a fault. Newer releases do that for a
 * malformed request too, where older ones end just its stream. */
static void client2_part(struct flow *flow, struct client2 *client)
{
    bool at_fault = !list_empty(&client->exchanges);
    if (at_fault)
        flow_deny(flow, verdict_deny(REASON_BAD_REQUEST), BROKE_RULES);
    flow_linger_close(flow, at_fault ? "policy" : "done");
}

static void client2_step(struct flow *flow)
{
    struct client2 *client = flow->state;
    struct conn *conn = &flow->client;
    nghttp2_session *session = client->session;
    enum parse_result received = session_receive(session, conn);
    if (received == PARSE_BAD) {
        if (conn->failed && !conn->ended)
            flow_refuse_memory(flow);
        else
            flow_refuse(flow, verdict_deny(REASON_BAD_REQUEST), BROKE_RULES);
        return;
    }
    LIST_EACH (next, &client->exchanges)
        client->failed |= !tend(client, CONTAINER_OF(next, struct exchange, client_link));
    if (flow->sandbox->draining && !client->said_goodbye) {
        client->said_goodbye = true;
        client->failed |= nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                                                nghttp2_session_get_last_proc_stream_id(session),
                                                NGHTTP2_NO_ERROR, NULL, 0) != 0;
    }
    if (client->failed || !session_send(session, conn))
        flow_abort(flow, "limit");
    else if (received == PARSE_DONE && list_empty(&client->exchanges))
        flow_close(flow, "done");
    else if (received == PARSE_DONE || conn->broken)
        flow_abort(flow, "client-reset");
    else if (session_is_over(session))
        client2_part(flow, client);
    else
        client2_mind_clock(flow, client);
}

static void client2_release(struct flow *flow, bool reset UNUSED)
{
    struct client2 *client = flow->state;
    nghttp2_session_del(client->session);
    LIST_EACH (conn, &client->exchanges)
        exchange_free(CONTAINER_OF(conn, struct exchange, client_link));
    free(client);
}

static bool client2_rejudge(struct flow *flow)
{
    bool passes = downstream_rejudge(flow);
    LIST_EACH (conn, &client_of(flow)->exchanges)
        exchange_rejudge(CONTAINER_OF(conn, struct exchange, client_link));
    return passes;
}

void h2_downstream_start(struct flow *flow)
{
    static const struct flow_ops stage = {client2_step, client2_release, client2_rejudge, false};
    static const struct session_handlers handlers = {on_begin_headers, on_header, on_frame, on_data,
                                                     on_stream_close};
    struct client2 *client = flow_enter_new(flow, &stage, sizeof *client, FLOW_OPENING_SECONDS);
    if (!client)
        return;
    list_init(&client->exchanges);
    if (!(client->session = session_new(true, &handlers, flow)))
        flow_refuse_memory(flow);
}
