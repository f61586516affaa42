/* Drives an HTTP/2 connection to an origin. */
#include "proxy/exchange/conn_pool.h"
#include "proxy/exchange/h2_session.h"

#include <stdlib.h>

struct origin2 {
    nghttp2_session *session;
    struct message block; /* the header block that is arriving; they cannot interleave */
    size_t block_size;
};

static struct exchange *exchange_of(nghttp2_session *session, int32_t stream)
{
    return stream ? nghttp2_session_get_stream_user_data(session, stream) : NULL;
}

static int on_begin_headers(nghttp2_session *session UNUSED, const nghttp2_frame *frame UNUSED,
                            void *owner)
{
    struct origin2 *state = ((struct origin *)owner)->state;
    message_free(&state->block);
    state->block_size = 0;
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length,
                     uint8_t flags UNUSED, void *owner)
{
    struct origin2 *state = ((struct origin *)owner)->state;
    struct exchange *exchange = exchange_of(session, frame->hd.stream_id);
    struct http_fault fault;
    state->block_size += name_length + value_length;
    if (exchange &&
        !http2_fields_add(&state->block, exchange->responded ? HTTP2_TRAILERS : HTTP2_RESPONSE,
                          (struct text){(const char *)name, name_length},
                          (struct text){(const char *)value, value_length}, &fault))
        exchange_fail(exchange, "bad-response", fault.detail);
    return session_after_header(&((struct origin *)owner)->wire);
}

static void take_block(struct origin2 *state, struct exchange *exchange, bool ended)
{
    struct http_fault fault;
    if (!exchange_spend(exchange, DOWNLOAD, state->block_size))
        return;
    if (exchange->responded) {
        message_free(&exchange->download.trailers);
        exchange->download.trailers = state->block;
        state->block = (struct message){0};
    } else if (http2_fields_finish(&state->block, HTTP2_RESPONSE, ended, exchange->request.method,
                                   &fault)) {
        exchange_respond(exchange, &state->block);
    } else {
        exchange_fail(exchange, "bad-response", fault.detail);
    }
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct origin *origin = owner;
    struct exchange *exchange = exchange_of(session, frame->hd.stream_id);
    bool ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_GOAWAY || frame->hd.type == NGHTTP2_SETTINGS) {
        uint32_t streams =
            nghttp2_session_get_remote_settings(session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
        origin->capacity = size_min(streams, STREAMS_MAX);
        origin->retired |= frame->hd.type == NGHTTP2_GOAWAY;
        origin->used |= frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id > 0;
        pool_refile(origin);
    }
    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS)
        take_block(origin->state, exchange, ended);
    if (ended && exchange->origin && exchange->responded)
        body_end(&exchange->download);
    task_schedule(&exchange->flow->task);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t stream,
                   const uint8_t *data, size_t length, void *owner UNUSED)
{
    struct exchange *exchange = exchange_of(session, stream);
    bool wanted = exchange && exchange->responded && exchange_spend(exchange, DOWNLOAD, length);
    if (wanted)
        task_schedule(&exchange->flow->task);
    return session_take_data(session, wanted ? &exchange->download : NULL,
                             (struct text){(const char *)data, length})
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *owner)
{
    struct origin *origin = owner;
    struct exchange *exchange = exchange_of(session, stream);
    if (!exchange)
        return 0;
    exchange->origin_stream = 0;
    origin->used |= exchange->responded;
    if (exchange->responded && exchange->download.ended)
        exchange_finish(exchange);
    else if (code == NGHTTP2_REFUSED_STREAM) /* RFC 9113 section 8.7: it was not acted on */
        exchange_retry(exchange, "the origin refused the stream");
    else
        exchange_fail(exchange, "reset", "the origin reset the stream");
    return 0;
}

static ssize_t provide(nghttp2_session *session, int32_t stream, uint8_t *space, size_t size,
                       uint32_t *flags, nghttp2_data_source *source UNUSED, void *owner UNUSED)
{
    struct exchange *exchange = exchange_of(session, stream);
    if (!exchange)
        return NGHTTP2_ERR_DEFERRED; /* its reset is on the way */
    struct body *upload = &exchange->upload;
    size_t count = size_min(size, body_peek(upload).length);
    if (upload->ended && count == body_peek(upload).length)
        for (size_t i = 0; i < upload->trailers.field_count; i++)
            count +=
                upload->trailers.fields[i].name.length + upload->trailers.fields[i].value.length;
    if (!exchange_spend(exchange, UPLOAD, count))
        return NGHTTP2_ERR_DEFERRED;
    if (count)
        task_schedule(&exchange->flow->task);
    return session_provide(session, stream, upload, space, size, flags);
}

static void submit_request(struct origin *origin, nghttp2_session *session,
                           struct exchange *exchange)
{
    const nghttp2_data_provider provider = {.read_callback = provide};
    struct http2_fields fields;
    if (origin->retired) {
        exchange_retry(exchange, "the origin is closing the connection");
        return;
    }
    http2_fields_render(&fields, &exchange->request, HTTP2_REQUEST);
    if (!exchange_spend(exchange, UPLOAD, session_fields_size(&fields)))
        return;
    exchange->origin_stream =
        nghttp2_submit_request(session, NULL, fields.pairs, fields.count,
                               exchange->facts.has_body ? &provider : NULL, exchange);
    if (exchange->origin_stream > 0) {
        exchange->phase = EXCHANGE_SENT;
        return;
    }
    origin->retired = true;
    exchange_retry(exchange, "no stream could be opened to the origin");
}

static void origin2_step(struct origin *origin)
{
    nghttp2_session *session = ((struct origin2 *)origin->state)->session;
    enum parse_result received = session_receive(session, &origin->wire);
    bool sound = received != PARSE_BAD;
    LIST_EACH (link, &origin->exchanges) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, origin_link);
        if (!sound || origin->wire.ended)
            break;
        if (exchange->phase == EXCHANGE_CLEARED)
            submit_request(origin, session, exchange);
        else if (exchange->phase == EXCHANGE_SENT)
            sound = session_tend_stream(session, exchange->origin_stream, &exchange->download,
                                        &exchange->upload, &origin->sandbox->wide_count);
    }
    if (!sound || origin->spent || !session_send(session, &origin->wire) ||
        received == PARSE_DONE || session_is_over(session))
        origin_lose(origin, "the HTTP/2 connection to the origin ended");
}

static void origin2_detach(struct origin *origin, struct exchange *exchange)
{
    nghttp2_session *session = ((struct origin2 *)origin->state)->session;
    int32_t stream = exchange->origin_stream;
    exchange->origin_stream = 0;
    /* If nghttp2 might still hold the exchange, it must never run again. */
    if (stream &&
        (nghttp2_session_set_stream_user_data(session, stream, NULL) != 0 ||
         nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_CANCEL) != 0))
        origin->spent = origin->torn = true;
}

static bool origin2_start(struct origin *origin)
{
    static const struct session_handlers handlers = {on_begin_headers, on_header, on_frame, on_data,
                                                     on_stream_close};
    struct origin2 *state = calloc(1, sizeof *state);
    if (!state || !(state->session = session_new(false, &handlers, origin))) {
        free(state);
        return false;
    }
    origin->state = state;
    return true;
}

static void origin2_release(struct origin *origin)
{
    struct origin2 *state = origin->state;
    nghttp2_session_del(state->session);
    message_free(&state->block);
    free(state);
}

const struct origin_driver origin2_driver = {origin2_start, origin2_step, origin2_detach,
                                             origin2_release};
