#include "proxy/exchange/h2_conn.h"

#include "base/clock.h"

#include <string.h>

/* Only the streams' windows hold a sender back: the connection's is given back at once. */
#define CONNECTION_WINDOW (256 * 1024 * 1024)
/* Only a peer that does not read gets this far. A cancelled request's head stays in the queue. */
#define FRAMES_QUEUED_MAX 4096

#define WINDOW_LOCAL_MAX ((size_t)512 * 1024)
#define WINDOW_BYTES_PER_US 256 /* of round trip */
#define WINDOW_GROWTH_FACTOR 8

/* HEADER_COMP is how nghttp2 reports a lack of memory as it compresses a head. */
static int on_frame_not_sent(nghttp2_session *library UNUSED, const nghttp2_frame *frame UNUSED,
                             int why, void *owner UNUSED)
{
    return why == NGHTTP2_ERR_HEADER_COMP ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static void set_options(nghttp2_option *options, bool is_server)
{
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_auto_ping_ack(options, is_server);
    nghttp2_option_set_max_send_header_block_length(options, (size_t)2 * MESSAGE_HEAD_MAX);
    /*
     * wire/http and body.c check each message. nghttp2's own checks refuse a response header that
     * ends in a space and, from 1.67, end the whole connection for one stream's fault.
     */
    nghttp2_option_set_no_http_messaging(options, 1);
#if NGHTTP2_VERSION_NUM >= 0x014300
    /* Each DATA frame that was in flight when its stream was cancelled counts as a glitch. */
    nghttp2_option_set_glitch_rate_limit(options, UINT32_MAX, UINT32_MAX);
#endif
}

bool h2_conn_start(struct h2_conn *h2, const struct h2_handlers *handlers, void *owner)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MESSAGE_HEAD_MAX},
        handlers->is_server
            ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX}
            : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *library = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, handlers->begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, handlers->header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, handlers->frame);
        nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, handlers->data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, handlers->stream_close);
        set_options(options, handlers->is_server);
        if ((handlers->is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
                &library, callbacks, owner, options) != 0)
            library = NULL;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    if (!library ||
        nghttp2_submit_settings(library, NGHTTP2_FLAG_NONE, settings, ARRAY_LENGTH(settings)) ||
        nghttp2_session_set_local_window_size(library, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW)) {
        nghttp2_session_del(library);
        return false;
    }
    h2->library = library;
    return true;
}

void h2_conn_check(struct h2_conn *h2, int result)
{
    h2->failed |= nghttp2_is_fatal(result);
}

static bool may_go_on(const struct h2_conn *h2)
{
    return !h2->failed && nghttp2_session_get_outbound_queue_size(h2->library) <= FRAMES_QUEUED_MAX;
}

bool h2_conn_receive(struct h2_conn *h2)
{
    conn_fill(h2->conn, h2->conn->is_bulk ? CONN_BATCH : CONN_WINDOW);
    struct text input = buffer_text(&h2->conn->in);
    if (h2->failed || input.length == 0)
        return may_go_on(h2);
    ssize_t used = nghttp2_session_mem_recv(h2->library, (const uint8_t *)input.data, input.length);
    h2->failed |= used == NGHTTP2_ERR_NOMEM || used == NGHTTP2_ERR_CALLBACK_FAILURE;
    conn_consume(h2->conn, input.length);
    return used >= 0 && may_go_on(h2);
}

void h2_conn_send(struct h2_conn *h2)
{
    struct conn *conn = h2->conn;
    /* A peer that keeps up gets nearly a batch in one write: the last frame goes past `most`. */
    size_t most = conn_flush(conn) ? CONN_BATCH - CONN_BULK_LEAST : CONN_WINDOW;
    while (!h2->failed && conn_backlog(conn) < most) {
        const uint8_t *piece;
        ssize_t length = nghttp2_session_mem_send(h2->library, &piece);
        h2->failed |= length < 0;
        if (length <= 0)
            break;
        buffer_add(&conn->out, (struct text){(const char *)piece, (size_t)length});
    }
    h2->failed |= conn->out.failed;
    bool stopped_for_room = conn_backlog(conn) >= most;
    if (conn_flush(conn) && stopped_for_room)
        task_schedule(conn->owner);
}

bool h2_conn_is_over(const struct h2_conn *h2)
{
    return !nghttp2_session_want_read(h2->library) && !nghttp2_session_want_write(h2->library);
}

void h2_conn_take_data(struct h2_conn *h2, struct body *body, struct text data)
{
    if (body)
        body_add(body, data);
    h2_conn_check(h2, nghttp2_session_consume_connection(h2->library, data.length));
}

/*
 * A sender may fill any window that it is given, so windows count as the sandbox's memory. One
 * step takes at most a quarter of what is left, which leaves some for later streams.
 */
static size_t window_growth_allowed(const struct http_shared *shared, size_t wanted)
{
    return size_min(
        wanted,
        (shared->window_bytes_max - size_min(shared->window_bytes, shared->window_bytes_max)) / 4);
}

/*
 * A window grows when half of it has been taken within a few round trips: then the window is what
 * limits the stream, not the reader or the sender. How far it may grow depends on the round trip.
 */
static void grow_window(struct h2_conn *h2, int32_t stream, struct body *body)
{
    struct body_window *window = &body->window;
    size_t size = NGHTTP2_INITIAL_WINDOW_SIZE + window->growth;
    if (window->taken < size / 2 || body->discards)
        return;
    uint64_t now = clock_monotonic_us();
    bool is_fast = now - window->since_us < 4 * h2->round_trip_us;
    window->taken = 0;
    window->since_us = now;
    size_t most = is_fast ? size_min(h2->round_trip_us * WINDOW_BYTES_PER_US, BODY_WINDOW_MAX) : 0;
    size_t wanted =
        size_min(size * WINDOW_GROWTH_FACTOR, most > WINDOW_LOCAL_MAX ? most : WINDOW_LOCAL_MAX);
    if (body->has_length && body->remaining < wanted)
        wanted = (size_t)body->remaining;
    size_t more = wanted > size ? window_growth_allowed(h2->shared, wanted - size) : 0;
    if (more == 0)
        return;
    window->total = &h2->shared->window_bytes;
    *window->total += more;
    window->growth += more;
    h2_conn_check(h2, nghttp2_session_set_local_window_size(h2->library, NGHTTP2_FLAG_NONE, stream,
                                                            (int32_t)(size + more)));
}

void h2_conn_update_stream(struct h2_conn *h2, int32_t stream, struct body *incoming,
                           struct body *outgoing)
{
    if (incoming->window.credit && !incoming->ended) {
        h2_conn_check(h2,
                      nghttp2_session_consume_stream(h2->library, stream, incoming->window.credit));
        incoming->window.taken += incoming->window.credit;
        incoming->window.credit = 0;
        grow_window(h2, stream, incoming);
    }
    if (outgoing->deferred && (body_peek(outgoing).length || body_is_done(outgoing))) {
        outgoing->deferred = false;
        h2_conn_check(h2, nghttp2_session_resume_data(h2->library, stream));
    }
}

ssize_t h2_conn_provide(struct h2_conn *h2, int32_t stream, struct body *body, uint8_t *space,
                        size_t size, uint32_t *flags)
{
    /* HTTP/2 cannot say that the end of a body is in doubt. */
    body->failed |= body->truncated;
    struct text content = text_head(body_peek(body), size);
    if (content.length == 0 && !body_is_done(body)) {
        body->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    /* Growing frame by frame would copy the earlier ones. A failure shows in `out.failed`. */
    if (body_peek(body).length > CONN_BULK_LEAST && !buffer_length(&h2->conn->out)) {
        char *room UNUSED = buffer_reserve(&h2->conn->out, CONN_BATCH);
    }
    memcpy(space, content.data, content.length);
    body_take(body, content.length);
    if (!body->ended)
        task_schedule(h2->conn->owner); /* there is room to read more */
    if (!body_is_done(body))
        return (ssize_t)content.length;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (body->trailers.field_count) {
        struct http2_fields fields;
        http2_fields_render(&fields, &body->trailers, HTTP2_TRAILERS);
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        h2_conn_check(h2, nghttp2_submit_trailer(h2->library, stream, fields.pairs, fields.count));
    }
    return (ssize_t)content.length;
}
