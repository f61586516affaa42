/* Drives an HTTP/2 connection to an origin. */
#include "proxy/exchange/h2_conn.h"

#include "base/clock.h"
#include "proxy/exchange/upstream.h"

#include <stdlib.h>

struct h2_upstream {
    struct h2_conn h2;
    struct message block; /* the head or trailers that are arriving; they cannot interleave */
    size_t block_size;
    uint64_t began_us;
    uint64_t ping_covers; /* how many of the client's PINGs the last of ours stands for */
};

static struct h2_upstream *origin_of(void *upstream)
{
    return ((struct upstream *)upstream)->driver;
}

static struct exchange *exchange_of(nghttp2_session *library, int32_t stream)
{
    return stream ? nghttp2_session_get_stream_user_data(library, stream) : NULL;
}

/* For quotas. */
static size_t fields_size(const struct message *message)
{
    size_t size = 0;
    for (size_t i = 0; i < message->field_count; i++)
        size += message->fields[i].name.length + message->fields[i].value.length;
    return size;
}

static int on_begin_headers(nghttp2_session *library UNUSED, const nghttp2_frame *frame UNUSED,
                            void *upstream)
{
    message_free(&origin_of(upstream)->block);
    origin_of(upstream)->block_size = 0;
    return 0;
}

static int on_header(nghttp2_session *library, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length,
                     uint8_t flags UNUSED, void *upstream)
{
    struct h2_upstream *origin = origin_of(upstream);
    struct exchange *exchange = exchange_of(library, frame->hd.stream_id);
    struct http_fault fault;
    origin->block_size += name_length + value_length;
    if (exchange &&
        !http2_fields_add(&origin->block,
                          exchange_has_response(exchange) ? HTTP2_TRAILERS : HTTP2_RESPONSE,
                          (struct text){(const char *)name, name_length},
                          (struct text){(const char *)value, value_length}, &fault))
        exchange_error(exchange, "bad-response", fault.detail);
    return 0;
}

static void take_block(struct upstream *upstream, struct exchange *exchange, bool ended)
{
    CLEANUP(message_free) struct message block = origin_of(upstream)->block;
    bool is_trailers = exchange_has_response(exchange);
    struct http_fault fault;
    origin_of(upstream)->block = (struct message){0};
    if (!exchange_charge(exchange, DOWNLOAD, origin_of(upstream)->block_size))
        return;
    if (!http2_fields_finish(&block, is_trailers ? HTTP2_TRAILERS : HTTP2_RESPONSE, ended,
                             exchange_request(exchange)->method, &fault)) {
        exchange_error(exchange, "bad-response", fault.detail);
    } else if (is_trailers) {
        exchange_download(exchange)->trailers = block;
        block = (struct message){0};
    } else {
        upstream_respond(upstream, exchange, &block);
    }
}

static void take_connection_frame(struct upstream *upstream, const nghttp2_frame *frame)
{
    struct h2_upstream *origin = upstream->driver;
    struct http_session *session = upstream->session;
    bool is_ack = frame->hd.flags & NGHTTP2_FLAG_ACK;
    upstream->has_answered = true;
    upstream->is_draining |= frame->hd.type == NGHTTP2_GOAWAY;
    /* A PING of our own would count against a gRPC server's limit on them. */
    if (frame->hd.type == NGHTTP2_SETTINGS && is_ack) {
        uint64_t waited = clock_monotonic_us() - origin->began_us;
        if (!origin->h2.round_trip_us || waited < origin->h2.round_trip_us)
            origin->h2.round_trip_us = waited;
    }
    if (!upstream->is_mirror)
        return;
    if (frame->hd.type == NGHTTP2_SETTINGS) {
        session->streams_max =
            (uint32_t)size_min(nghttp2_session_get_remote_settings(
                                   origin->h2.library, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS),
                               STREAMS_MAX);
    } else if (frame->hd.type == NGHTTP2_PING && is_ack &&
               origin->ping_covers > session->pings_answered) {
        session->pings_answered = origin->ping_covers;
    } else if (frame->hd.type == NGHTTP2_GOAWAY) {
        session->origin_sent_goaway = true;
        session->goaway_code = frame->goaway.error_code;
    }
}

static int on_frame(nghttp2_session *library, const nghttp2_frame *frame, void *upstream)
{
    struct exchange *exchange = exchange_of(library, frame->hd.stream_id);
    bool ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.stream_id == 0)
        take_connection_frame(upstream, frame);
    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS)
        take_block(upstream, exchange, ended);
    else if (!exchange_has_response(exchange))
        exchange_error(exchange, "bad-response", "the origin sent a body with no head");
    if (!exchange_is_sent(exchange) || !exchange_has_response(exchange))
        return 0;
    if (ended)
        body_end(exchange_download(exchange));
    if (exchange_download(exchange)->failed)
        exchange_error(exchange, "bad-response", "the body is not of the declared length");
    return 0;
}

static int on_data(nghttp2_session *library, uint8_t flags UNUSED, int32_t stream,
                   const uint8_t *data, size_t length, void *upstream)
{
    struct exchange *exchange = exchange_of(library, stream);
    bool is_wanted =
        exchange && exchange_has_response(exchange) && exchange_charge(exchange, DOWNLOAD, length);
    h2_conn_take_data(&origin_of(upstream)->h2, is_wanted ? exchange_download(exchange) : NULL,
                      (struct text){(const char *)data, length});
    return 0;
}

/* A stream that GOAWAY leaves out is closed with REFUSED_STREAM (RFC 9113 section 8.7). */
static void end_unanswered(struct upstream *upstream, struct exchange *exchange, uint32_t code)
{
    struct error words;
    error_set(&words, "the origin reset the stream: %s", nghttp2_http2_strerror(code));
    task_schedule(upstream->conn.owner);
    if (upstream->is_mirror) {
        exchange_download(exchange)->was_reset = true;
        exchange_download(exchange)->reset_code = code;
        exchange_reset(exchange, words.message);
    } else if (code != NGHTTP2_REFUSED_STREAM || !exchange_retry(exchange)) {
        exchange_error(exchange, "reset", words.message);
    }
}

static int on_stream_close(nghttp2_session *library, int32_t stream, uint32_t code, void *upstream)
{
    struct exchange *exchange = exchange_of(library, stream);
    if (!exchange)
        return 0;
    struct body *download = exchange_download(exchange);
    exchange_origin_stream(exchange)->id = 0;
    if (!exchange_has_response(exchange) || !download->ended) {
        end_unanswered(upstream, exchange, code);
        return 0;
    }
    /* RFC 9113 section 8.1: after a whole response, a reset tells the client to stop its upload. */
    download->was_reset =
        message_has_body(exchange_request(exchange)) && !exchange_upload(exchange)->ended;
    download->reset_code = code;
    exchange_finish(exchange);
    return 0;
}

static ssize_t provide(nghttp2_session *library, int32_t stream, uint8_t *space, size_t size,
                       uint32_t *flags, nghttp2_data_source *source UNUSED, void *upstream)
{
    struct exchange *exchange = exchange_of(library, stream);
    if (!exchange)
        return NGHTTP2_ERR_DEFERRED; /* its reset is on the way */
    struct body *upload = exchange_upload(exchange);
    size_t count = size_min(size, body_peek(upload).length);
    if (upload->ended && count == body_peek(upload).length)
        count += fields_size(&upload->trailers);
    if (!exchange_charge(exchange, UPLOAD, count))
        return NGHTTP2_ERR_DEFERRED;
    return h2_conn_provide(&origin_of(upstream)->h2, stream, upload, space, size, flags);
}

static void submit_request(struct upstream *upstream, struct exchange *exchange,
                           const struct message *head)
{
    const nghttp2_data_provider provider = {.read_callback = provide};
    struct h2_conn *h2 = &origin_of(upstream)->h2;
    struct http2_fields fields;
    size_t size = 0;
    http2_fields_render(&fields, head, HTTP2_REQUEST);
    for (size_t i = 0; i < fields.count; i++)
        size += fields.pairs[i].namelen + fields.pairs[i].valuelen;
    if (!exchange_charge(exchange, UPLOAD, size))
        return;
    int32_t stream = nghttp2_submit_request(h2->library, NULL, fields.pairs, fields.count,
                                            message_has_body(head) ? &provider : NULL, exchange);
    h2_conn_check(h2, stream);
    if (stream > 0) {
        exchange_origin_stream(exchange)->id = stream;
        return;
    }
    upstream->is_draining = true;
    upstream->session->origin_sent_goaway |= upstream->is_mirror; /* stream ids have run out */
    end_unanswered(upstream, exchange, NGHTTP2_REFUSED_STREAM);
}

static void advance_exchange(struct upstream *upstream, struct exchange *exchange)
{
    struct outgoing_head head;
    if (exchange_is_sent(exchange)) {
        h2_conn_update_stream(&origin_of(upstream)->h2, exchange_origin_stream(exchange)->id,
                              exchange_download(exchange), exchange_upload(exchange));
    } else if (upstream->is_draining) {
        end_unanswered(upstream, exchange, NGHTTP2_REFUSED_STREAM);
    } else if (exchange_request(exchange)->upgrade.length) {
        exchange_error(exchange, "bad-response",
                       "the origin speaks only HTTP/2, which has no Upgrade");
    } else if (exchange_release(exchange, &head)) {
        submit_request(upstream, exchange, &head.message);
        outgoing_head_free(&head);
    }
}

/* The client's PING is answered when the origin answers ours. Its payload stays in the sandbox. */
static void forward_ping(struct upstream *upstream, struct h2_upstream *origin)
{
    const struct http_session *session = upstream->session;
    if (!upstream->is_mirror || origin->ping_covers > session->pings_answered ||
        session->pings_sent == session->pings_answered)
        return;
    origin->ping_covers = session->pings_sent;
    h2_conn_check(&origin->h2, nghttp2_submit_ping(origin->h2.library, NGHTTP2_FLAG_NONE, NULL));
}

static void h2_step(struct upstream *upstream)
{
    struct h2_upstream *origin = upstream->driver;
    bool is_sound = h2_conn_receive(&origin->h2);
    LIST_EACH (link, &upstream->exchanges)
        if (is_sound && (!upstream->conn.ended || upstream->is_draining))
            advance_exchange(upstream, exchange_at(link));
    if (is_sound) {
        forward_ping(upstream, origin);
        h2_conn_send(&origin->h2);
    }
    if (!is_sound || origin->h2.failed || upstream->conn.ended || h2_conn_is_over(&origin->h2))
        upstream_lose(upstream, "the HTTP/2 connection to the origin ended");
}

static void h2_detach(struct upstream *upstream, struct exchange *exchange)
{
    struct h2_conn *h2 = &origin_of(upstream)->h2;
    int32_t stream = exchange_origin_stream(exchange)->id;
    uint32_t code = exchange_upload(exchange)->reset_code;
    if (!stream)
        return;
    exchange_origin_stream(exchange)->id = 0;
    upstream->resets |= upstream->state != UPSTREAM_READY;
    /* The client's own code is passed on if it is a defined one, and so carries no data. */
    if (code == NGHTTP2_NO_ERROR || code > NGHTTP2_HTTP_1_1_REQUIRED)
        code = NGHTTP2_CANCEL;
    /* If nghttp2 might still hold the exchange, it must never run again. */
    h2->failed |= nghttp2_session_set_stream_user_data(h2->library, stream, NULL) != 0 ||
                  nghttp2_submit_rst_stream(h2->library, NGHTTP2_FLAG_NONE, stream, code) != 0;
}

static bool h2_start(struct upstream *upstream)
{
    static const struct h2_handlers handlers = {false,    on_begin_headers, on_header,
                                                on_frame, on_data,          on_stream_close};
    struct h2_upstream *origin = calloc(1, sizeof *origin);
    if (!origin)
        return false;
    origin->began_us = clock_monotonic_us();
    origin->h2 = (struct h2_conn){.conn = &upstream->conn,
                                  .shared = upstream->session->shared,
                                  .round_trip_us = upstream->handshake_us};
    if (!h2_conn_start(&origin->h2, &handlers, upstream)) {
        free(origin);
        return false;
    }
    upstream->driver = origin;
    return true;
}

static void h2_release(struct upstream *upstream)
{
    struct h2_upstream *origin = upstream->driver;
    nghttp2_session_del(origin->h2.library);
    message_free(&origin->block);
    free(origin);
}

const struct upstream_ops h2_upstream_ops = {h2_start, h2_step, h2_detach, h2_release};
