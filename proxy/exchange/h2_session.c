#include "proxy/exchange/h2_session.h"

#include "proxy/exchange/upstream.h"

#include <string.h>

/*
 * Streams have windows of their own, so the connection's is given back at once
 * and holds none up.
 */
#define CONNECTION_WINDOW (16 * 1024 * 1024)
/* Only a peer that provokes answers and does not read them gets this far. */
#define FRAMES_QUEUED_MAX 4096
/* A peer may fill any window that it is given, so only this many of a sandbox's are wide. */
#define WIDE_MAX 64

static bool session_configure(nghttp2_session *session, bool is_server)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MESSAGE_HEAD_MAX},
        is_server ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX}
                  : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    return nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, ARRAY_LENGTH(settings)) ==
               0 &&
           nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW) == 0;
}

/* Left to themselves, newer releases of nghttp2 drop such a field and pass the rest on. */
static int on_invalid_header(nghttp2_session *session UNUSED, const nghttp2_frame *frame UNUSED,
                             const uint8_t *name UNUSED, size_t name_length UNUSED,
                             const uint8_t *value UNUSED, size_t value_length UNUSED,
                             uint8_t flags UNUSED, void *owner UNUSED)
{
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* HEADER_COMP is how nghttp2 reports want of memory as it packs fields: no fault of the peer's. */
static int on_frame_not_sent(nghttp2_session *session UNUSED, const nghttp2_frame *frame UNUSED,
                             int why, void *owner UNUSED)
{
    return why == NGHTTP2_ERR_HEADER_COMP ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

nghttp2_session *session_new(bool is_server, const struct session_handlers *handlers, void *owner)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, handlers->begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, handlers->header);
        nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, handlers->frame);
        nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, handlers->data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, handlers->stream_close);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
        nghttp2_option_set_max_send_header_block_length(options, (size_t)2 * MESSAGE_HEAD_MAX);
        if ((is_server ? nghttp2_session_server_new2
                       : nghttp2_session_client_new2)(&session, callbacks, owner, options) != 0)
            session = NULL;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    if (session && !session_configure(session, is_server)) {
        nghttp2_session_del(session);
        return NULL;
    }
    return session;
}

enum parse_result session_receive(nghttp2_session *session, struct conn *conn)
{
    conn_fill(conn, LINK_WINDOW);
    struct text input = buffer_text(&conn->in);
    /* Also with no input: a pause may have come between a block's last byte and its end. */
    ssize_t used = nghttp2_session_mem_recv(session, (const uint8_t *)input.data, input.length);
    conn->failed |= used == NGHTTP2_ERR_NOMEM || used == NGHTTP2_ERR_CALLBACK_FAILURE;
    if (used < 0 || nghttp2_session_get_outbound_queue_size(session) > FRAMES_QUEUED_MAX)
        return PARSE_BAD;
    conn_consume(conn, (size_t)used);
    if (input.length == 0 || !task_must_yield(conn->owner))
        return conn->ended ? PARSE_DONE : PARSE_MORE;
    task_schedule(conn->owner);
    return PARSE_MORE;
}

int session_after_header(const struct conn *conn)
{
    return task_must_yield(conn->owner) ? NGHTTP2_ERR_PAUSE : 0;
}

bool session_send(nghttp2_session *session, struct conn *conn)
{
    conn_flush(conn);
    while (conn_backlog(conn) < LINK_WINDOW) {
        const uint8_t *piece;
        ssize_t length = nghttp2_session_mem_send(session, &piece);
        if (length < 0)
            return false;
        if (length == 0)
            break;
        buffer_add(&conn->out, (struct text){(const char *)piece, (size_t)length});
    }
    bool stopped_for_room = conn_backlog(conn) >= LINK_WINDOW;
    if (conn_flush(conn) && stopped_for_room)
        task_schedule(conn->owner);
    return !conn->out.failed;
}

bool session_is_over(nghttp2_session *session)
{
    return !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session);
}

bool session_take_data(nghttp2_session *session, struct body *body, struct text data)
{
    if (body)
        body_add(body, data);
    return nghttp2_session_consume_connection(session, data.length) == 0;
}

static bool session_widen(nghttp2_session *session, int32_t stream, struct body *incoming,
                          size_t *wide_count)
{
    if (incoming->wide_count || incoming->ended || *wide_count == WIDE_MAX)
        return true;
    incoming->wide_count = wide_count;
    ++*wide_count;
    return nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, stream, BODY_WINDOW) ==
           0;
}

bool session_tend_stream(nghttp2_session *session, int32_t stream, struct body *incoming,
                         struct body *outgoing, size_t *wide_count)
{
    size_t credit = incoming->credit;
    incoming->credit = 0;
    if (credit && (nghttp2_session_consume_stream(session, stream, credit) != 0 ||
                   !session_widen(session, stream, incoming, wide_count)))
        return false;
    if (!outgoing->deferred || !(body_peek(outgoing).length || outgoing->ended || outgoing->failed))
        return true;
    outgoing->deferred = false;
    return !nghttp2_is_fatal(nghttp2_session_resume_data(session, stream));
}

static bool submit_trailers(nghttp2_session *session, int32_t stream,
                            const struct message *trailers)
{
    struct http2_fields fields;
    http2_fields_render(&fields, trailers, HTTP2_TRAILERS);
    return nghttp2_submit_trailer(session, stream, fields.pairs, fields.count) == 0;
}

ssize_t session_provide(nghttp2_session *session, int32_t stream, struct body *body, uint8_t *space,
                        size_t size, uint32_t *flags)
{
    struct text content = text_head(body_peek(body), size);
    if (content.length == 0 && (body->failed || body->ragged))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (content.length == 0 && !body->ended) {
        body->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    memcpy(space, content.data, content.length);
    body_take(body, content.length);
    if (!body_is_done(body) || body->ragged)
        return (ssize_t)content.length;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (body->trailers.field_count) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (!submit_trailers(session, stream, &body->trailers))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)content.length;
}

size_t session_fields_size(const struct http2_fields *fields)
{
    size_t size = 0;
    for (size_t i = 0; i < fields->count; i++)
        size += fields->pairs[i].namelen + fields->pairs[i].valuelen;
    return size;
}
