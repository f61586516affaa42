/* Serves an HTTP/2 client. Each stream is an exchange, and what ends one leaves the others alone.
 */
#include "proxy/exchange/h2_conn.h"

#include "proxy/exchange/upstream.h"

#include <stdlib.h>
#include <string.h>

#define BROKE_RULES "the client broke the rules of HTTP/2"
#define PINGS_WAITING_MAX 8
/* Postern's first SETTINGS, and one change. nghttp2 keeps each until it is acknowledged. */
#define SETTINGS_UNACKNOWLEDGED_MAX 2
/* How long a flow may go without a step, once its client has closed and only uploads remain. */
#define CLIENT_LEFT_SECONDS 300
/* While a client has this much of Postern's own replies unread, later ones have no body. */
#define UNREAD_REPLIES_MAX (32 * 1024)

struct h2_downstream {
    struct h2_conn h2;
    struct exchange *arriving; /* whose head or trailers are arriving, under a deadline */
    struct http_fault fault;   /* in those */
    bool is_malformed;         /* the request being rejected gets a reset, and no reply */
    bool has_sent_goaway;
    bool is_paused;
    bool has_flooded; /* with more PINGs than nghttp2 will queue answers to */
    int32_t last_closed_stream;
    uint32_t streams_max;
    unsigned settings_unacknowledged;
    uint64_t pings_acknowledged;
    uint8_t pings[PINGS_WAITING_MAX][8];
};

static struct h2_downstream *client_of(void *session)
{
    return ((struct http_session *)session)->downstream;
}

static void reset_stream(struct h2_downstream *client, struct exchange *exchange, uint32_t code)
{
    struct stream *stream = exchange_client_stream(exchange);
    h2_conn_check(&client->h2, nghttp2_submit_rst_stream(client->h2.library, NGHTTP2_FLAG_NONE,
                                                         stream->id, code));
    stream->id = 0;
}

static ssize_t provide(nghttp2_session *library UNUSED, int32_t stream, uint8_t *space, size_t size,
                       uint32_t *flags, nghttp2_data_source *source, void *session)
{
    return h2_conn_provide(&client_of(session)->h2, stream, exchange_download(source->ptr), space,
                           size, flags);
}

static size_t unread_reply_bytes(struct http_session *session, const struct exchange *except)
{
    size_t total = 0;
    LIST_EACH (link, &session->exchanges)
        if (exchange_at(link) != except && exchange_has_local_reply(exchange_at(link)))
            total += body_peek(exchange_download(exchange_at(link))).length;
    return total;
}

static void send_head(struct http_session *session, struct exchange *exchange,
                      const struct message *given)
{
    struct h2_downstream *client = session->downstream;
    const nghttp2_data_provider provider = {.source.ptr = exchange, .read_callback = provide};
    int32_t stream = exchange_client_stream(exchange)->id;
    struct message head = *given;
    struct http2_fields fields;
    if (!stream || client->is_malformed)
        return;
    if (exchange_has_local_reply(exchange) &&
        unread_reply_bytes(session, exchange) > UNREAD_REPLIES_MAX) {
        body_discard(exchange_download(exchange));
        head.framing = FRAMING_NONE;
        head.length = 0;
    }
    http2_fields_render(&fields, &head, HTTP2_RESPONSE);
    h2_conn_check(&client->h2,
                  head.status < 200
                      ? nghttp2_submit_headers(client->h2.library, NGHTTP2_FLAG_NONE, stream, NULL,
                                               fields.pairs, fields.count, NULL)
                      : nghttp2_submit_response(client->h2.library, stream, fields.pairs,
                                                fields.count,
                                                head.framing == FRAMING_NONE ? NULL : &provider));
}

/* A request that breaks HTTP/2's own rules is reset (RFC 9113 section 8.1.1). Others get a reply.
 */
static void reject(struct h2_downstream *client, struct exchange *exchange, struct http_fault fault,
                   bool breaks_http2)
{
    client->is_malformed = breaks_http2 && fault.status == 400;
    exchange_reject(exchange, fault);
    if (client->is_malformed && exchange_client_stream(exchange)->id)
        reset_stream(client, exchange, NGHTTP2_PROTOCOL_ERROR);
    client->is_malformed = false;
}

static struct exchange *open_exchange(struct http_session *session, int32_t stream)
{
    struct h2_downstream *client = session->downstream;
    struct flow *flow = session->flow;
    /* Over the limit, a request gets a 403. Over twice the limit, its stream is reset. */
    bool has_room = session->shared->exchange_count / 2 <= flow_proxy(flow)->limits.connections;
    struct exchange *exchange = has_room ? exchange_new(session) : NULL;
    if (!exchange) {
        session_log_request(session,
                            &(struct log_decision){.event = EVENT_REQUEST,
                                                   .verdict = verdict_deny(REASON_LIMIT),
                                                   .detail = "too many requests are under way"},
                            NULL);
        return NULL;
    }
    exchange_client_stream(exchange)->id = stream;
    client->h2.failed |=
        nghttp2_session_set_stream_user_data(client->h2.library, stream, exchange) != 0;
    return exchange;
}

static int on_begin_headers(nghttp2_session *library, const nghttp2_frame *frame, void *owner)
{
    struct http_session *session = owner;
    struct h2_downstream *client = session->downstream;
    int32_t stream = frame->hd.stream_id;
    client->fault = (struct http_fault){0};
    client->arriving = frame->headers.cat == NGHTTP2_HCAT_REQUEST
                           ? open_exchange(session, stream)
                           : nghttp2_session_get_stream_user_data(library, stream);
    deadline_set(flow_deadline(session->flow), FLOW_OPENING_SECONDS);
    return client->arriving ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_header(nghttp2_session *library UNUSED, const nghttp2_frame *frame,
                     const uint8_t *name, size_t name_length, const uint8_t *value,
                     size_t value_length, uint8_t flags UNUSED, void *session)
{
    struct h2_downstream *client = client_of(session);
    struct exchange *exchange = client->arriving;
    bool is_head = frame->headers.cat == NGHTTP2_HCAT_REQUEST;
    struct http_fault fault;
    if (exchange && !exchange_is_done(exchange) && !client->fault.detail &&
        !http2_fields_add(is_head ? exchange_request(exchange)
                                  : &exchange_upload(exchange)->trailers,
                          is_head ? HTTP2_REQUEST : HTTP2_TRAILERS,
                          (struct text){(const char *)name, name_length},
                          (struct text){(const char *)value, value_length}, &fault))
        client->fault = fault;
    return 0;
}

static void take_block(struct h2_downstream *client, struct exchange *exchange, bool is_head,
                       bool ended)
{
    struct message *head =
        is_head ? exchange_request(exchange) : &exchange_upload(exchange)->trailers;
    struct http_fault fault = client->fault;
    if (fault.detail)
        reject(client, exchange, fault, true);
    else if (!http2_fields_finish(head, is_head ? HTTP2_REQUEST : HTTP2_TRAILERS, ended, TEXT(""),
                                  &fault))
        reject(client, exchange, fault,
               !head->method.length || !head->scheme.length || !head->authority.length ||
                   !head->target.length || (ended && head->length));
    else if (is_head)
        exchange_begin(exchange);
}

static void check_upload(struct h2_downstream *client, struct exchange *exchange)
{
    const struct body *upload = exchange_upload(exchange);
    /* curl ends an upload short when the origin refuses it. The origin never sees that end. */
    bool was_given_up = upload->ended && upload->remaining && exchange_has_response(exchange);
    if (!upload->failed || exchange_is_done(exchange) || was_given_up)
        return;
    reject(client, exchange,
           upload->bytes.failed
               ? HTTP_FAULT_MEMORY
               : (struct http_fault){400, "the body is not of the declared length"},
           true);
}

static void acknowledge_ping(struct h2_downstream *client)
{
    const uint8_t *payload = client->pings[client->pings_acknowledged++ % PINGS_WAITING_MAX];
    int result = nghttp2_submit_ping(client->h2.library, NGHTTP2_FLAG_ACK, payload);
    if (result == NGHTTP2_ERR_FLOODED)
        client->has_flooded = true;
    else
        h2_conn_check(&client->h2, result);
}

static void take_ping(struct http_session *session, const nghttp2_ping *ping)
{
    struct h2_downstream *client = session->downstream;
    if (session->pings_sent - client->pings_acknowledged == PINGS_WAITING_MAX)
        acknowledge_ping(client);
    memcpy(client->pings[session->pings_sent++ % PINGS_WAITING_MAX], ping->opaque_data,
           sizeof ping->opaque_data);
}

static int on_frame(nghttp2_session *library, const nghttp2_frame *frame, void *session)
{
    struct h2_downstream *client = client_of(session);
    uint8_t type = frame->hd.type;
    client->arriving = NULL;
    if (type == NGHTTP2_PING && !(frame->hd.flags & NGHTTP2_FLAG_ACK))
        take_ping(session, &frame->ping);
    if (type == NGHTTP2_SETTINGS && (frame->hd.flags & NGHTTP2_FLAG_ACK))
        client->settings_unacknowledged--; /* nghttp2 passes on no unexpected one */
    struct exchange *exchange =
        type == NGHTTP2_HEADERS || type == NGHTTP2_DATA
            ? nghttp2_session_get_stream_user_data(library, frame->hd.stream_id)
            : NULL;
    if (!exchange)
        return 0;
    bool ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (type == NGHTTP2_HEADERS)
        take_block(client, exchange, frame->headers.cat == NGHTTP2_HCAT_REQUEST, ended);
    if (ended)
        body_end(exchange_upload(exchange));
    check_upload(client, exchange);
    return 0;
}

static int on_data(nghttp2_session *library, uint8_t flags UNUSED, int32_t stream,
                   const uint8_t *data, size_t length, void *session)
{
    struct exchange *exchange = nghttp2_session_get_stream_user_data(library, stream);
    h2_conn_take_data(&client_of(session)->h2, exchange ? exchange_upload(exchange) : NULL,
                      (struct text){(const char *)data, length});
    return 0;
}

/* The origin has answered in full, and may not have had all of a complete upload. */
static bool only_upload_remains(struct exchange *exchange)
{
    const struct body *upload = exchange_upload(exchange);
    return exchange_is_sent(exchange) && message_has_body(exchange_request(exchange)) &&
           upload->ended && !upload->failed && body_is_done(exchange_download(exchange));
}

static int on_stream_close(nghttp2_session *library, int32_t stream, uint32_t code, void *owner)
{
    struct http_session *session = owner;
    struct h2_downstream *client = session->downstream;
    struct exchange *exchange = nghttp2_session_get_stream_user_data(library, stream);
    if (stream > client->last_closed_stream)
        client->last_closed_stream = stream;
    if (!exchange)
        return 0;
    if (client->arriving == exchange)
        client->arriving = NULL;
    if (exchange_is_sent(exchange))
        task_schedule(session->task); /* the origin may have to be told */
    if (code == NGHTTP2_NO_ERROR && only_upload_remains(exchange)) {
        exchange_client_stream(exchange)->id = 0;
        exchange_client_stream(exchange)->is_closed = true;
        return 0;
    }
    exchange_upload(exchange)->reset_code = code;
    exchange_free(exchange);
    return 0;
}

/* A client that provokes replies and does not read them is not read either. */
static bool must_pause(const struct h2_downstream *client)
{
    return conn_backlog(client->h2.conn) >= CONN_WINDOW &&
           nghttp2_session_get_outbound_queue_size(client->h2.library) > 0;
}

static bool h2_receive(struct http_session *session)
{
    struct h2_downstream *client = session->downstream;
    conn_flush(session->client);
    client->is_paused = must_pause(client);
    if (client->is_paused || h2_conn_receive(&client->h2))
        return true;
    if (client->h2.failed)
        flow_refuse_memory(session->flow);
    else
        flow_refuse(session->flow, verdict_deny(REASON_BAD_REQUEST), BROKE_RULES);
    return false;
}

/* The last stream that the origin did not leave out of its GOAWAY. The client retries the rest. */
static int32_t last_stream_accepted(struct http_session *session)
{
    int32_t last = client_of(session)->last_closed_stream;
    LIST_EACH (link, &session->exchanges) {
        struct exchange *exchange = exchange_at(link);
        const struct body *download = exchange_download(exchange);
        int32_t stream = exchange_client_stream(exchange)->id;
        if (stream > last &&
            !(download->was_reset && download->reset_code == NGHTTP2_REFUSED_STREAM &&
              !exchange_has_response(exchange)))
            last = stream;
    }
    return last;
}

static void send_goaway(struct http_session *session)
{
    struct h2_downstream *client = session->downstream;
    if (!client->has_sent_goaway)
        h2_conn_check(&client->h2, nghttp2_submit_goaway(client->h2.library, NGHTTP2_FLAG_NONE,
                                                         last_stream_accepted(session),
                                                         session->goaway_code, NULL, 0));
    client->has_sent_goaway = true;
}

/* REFUSED_STREAM tells the client that it may send a request again (RFC 9113 section 8.7). */
static void refuse_waiting_requests(struct http_session *session)
{
    LIST_EACH (link, &session->exchanges) {
        struct exchange *exchange = exchange_at(link);
        if (!exchange_is_waiting(exchange))
            continue;
        exchange_download(exchange)->was_reset = true;
        exchange_download(exchange)->reset_code = NGHTTP2_REFUSED_STREAM;
        exchange_reset(exchange, "the origin closed the connection before the request was sent");
    }
}

/* Passes on what a mirrored origin has said about the connection as a whole. */
static void mirror_connection(struct http_session *session, struct h2_downstream *client)
{
    bool has_mirror = false;
    LIST_EACH (link, &session->upstreams)
        has_mirror |= upstream_at(link)->is_mirror;
    if (!has_mirror)
        session->pings_answered = session->pings_sent;
    while (client->pings_acknowledged < session->pings_answered)
        acknowledge_ping(client);
    if (client->streams_max != session->streams_max &&
        client->settings_unacknowledged < SETTINGS_UNACKNOWLEDGED_MAX) {
        client->settings_unacknowledged++;
        client->streams_max = session->streams_max;
        nghttp2_settings_entry most = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                       client->streams_max};
        h2_conn_check(&client->h2,
                      nghttp2_submit_settings(client->h2.library, NGHTTP2_FLAG_NONE, &most, 1));
    }
    if (session->origin != ORIGIN_OPEN)
        refuse_waiting_requests(session);
    if (session->origin_sent_goaway || flow_proxy(session->flow)->draining)
        send_goaway(session);
}

static bool has_data_to_send(struct http_session *session)
{
    nghttp2_session *library = client_of(session)->h2.library;
    LIST_EACH (link, &session->exchanges) {
        const struct body *download = exchange_download(exchange_at(link));
        int32_t stream = exchange_client_stream(exchange_at(link))->id;
        /* While the window is closed, nghttp2 holds back even an empty last frame, or trailers. */
        bool end_is_unsent = stream && body_is_done(download) &&
                             nghttp2_session_get_stream_local_close(library, stream) == 0;
        if (body_peek(download).length || end_is_unsent)
            return true;
    }
    return nghttp2_session_want_write(library);
}

/*
 * The origin's code is passed on, but not NO_ERROR for a filtered body that failed. The filter may
 * have removed the length and the checksum by which the client would know that the body is short.
 */
static uint32_t reset_code_for(const struct body *download)
{
    bool hides_failure =
        download->failed && download->filter && download->reset_code == NGHTTP2_NO_ERROR;
    return download->was_reset && !hides_failure ? download->reset_code : NGHTTP2_INTERNAL_ERROR;
}

/*
 * nghttp2 drops what is queued for a stream that it resets, so this comes after all of that is
 * sent. Streams that were lost with the origin's connection are ended by the end of the client's.
 */
static void send_resets(struct http_session *session, struct h2_downstream *client, bool ends_now)
{
    if (nghttp2_session_get_outbound_queue_size(client->h2.library) > 0)
        return;
    LIST_EACH (link, &session->exchanges) {
        struct exchange *exchange = exchange_at(link);
        const struct body *download = exchange_download(exchange);
        int32_t stream = exchange_client_stream(exchange)->id;
        if (!stream || !(download->was_reset || (download->failed && !ends_now)))
            continue;
        if (download->failed
                ? !body_peek(download).length
                : nghttp2_session_get_stream_local_close(client->h2.library, stream) == 1)
            reset_stream(client, exchange, reset_code_for(download));
    }
}

static bool has_open_stream(struct http_session *session)
{
    LIST_EACH (link, &session->exchanges)
        if (!exchange_client_stream(exchange_at(link))->is_closed)
            return true;
    return false;
}

static void h2_send(struct http_session *session)
{
    struct h2_downstream *client = session->downstream;
    struct flow *flow = session->flow;
    struct conn *conn = session->client;
    mirror_connection(session, client);
    /* An upload that is done may still be queued, and the flow ends with its last exchange. */
    bool keeps_closed = session_has_unsent_bytes(session) && !has_open_stream(session);
    LIST_EACH (link, &session->exchanges) {
        struct exchange *exchange = exchange_at(link);
        int32_t stream = exchange_client_stream(exchange)->id;
        if (stream)
            h2_conn_update_stream(&client->h2, stream, exchange_upload(exchange),
                                  exchange_download(exchange));
        else if (exchange_client_stream(exchange)->is_closed && exchange_is_done(exchange) &&
                 !keeps_closed)
            exchange_free(exchange);
    }
    h2_conn_send(&client->h2);
    bool origin_has_ended = session->origin != ORIGIN_OPEN;
    bool ends_now = origin_has_ended && !has_data_to_send(session);
    if (origin_has_ended && !ends_now)
        send_goaway(session);
    send_resets(session, client, ends_now);
    h2_conn_send(&client->h2);
    ends_now = ends_now && !nghttp2_session_want_write(client->h2.library);
    if (client->is_paused && !must_pause(client))
        task_schedule(session->task);

    bool is_idle = list_empty(&session->exchanges);
    if (client->h2.failed) {
        flow_abort(flow, "limit");
    } else if (client->has_flooded) {
        flow_refuse(flow, verdict_deny(REASON_BAD_REQUEST), BROKE_RULES);
    } else if (!is_idle && !has_open_stream(session) && !conn->failed) {
        /* The client has sent its uploads in full, so they go on even if it closes. */
        deadline_set(flow_deadline(flow), conn->ended ? CLIENT_LEFT_SECONDS : FLOW_IDLE_SECONDS);
    } else if (conn->ended && is_idle) {
        flow_close(flow, "done");
    } else if (conn->ended || conn->broken) {
        flow_abort(flow, "client-reset");
    } else if (ends_now) {
        flow_linger_close(flow, is_idle ? "done" : "origin-reset");
    } else if (h2_conn_is_over(&client->h2)) {
        /* Streams outlive the connection only if nghttp2 ended it for the client's fault. */
        if (!is_idle)
            flow_deny(flow, verdict_deny(REASON_BAD_REQUEST), BROKE_RULES);
        flow_linger_close(flow, is_idle ? "done" : "policy");
    } else if (!client->arriving) {
        deadline_set(flow_deadline(flow), FLOW_IDLE_SECONDS);
    }
}

static void h2_release(struct http_session *session)
{
    nghttp2_session_del(client_of(session)->h2.library);
    free(session->downstream);
}

bool h2_downstream_start(struct http_session *session)
{
    static const struct downstream_ops ops = {h2_receive, send_head, h2_send, h2_release};
    static const struct h2_handlers handlers = {true,     on_begin_headers, on_header,
                                                on_frame, on_data,          on_stream_close};
    struct h2_downstream *client = session_set_downstream(session, &ops, sizeof *client);
    if (!client)
        return false;
    session->client_is_http2 = true;
    client->streams_max = STREAMS_MAX;
    client->settings_unacknowledged = 1;
    client->h2 = (struct h2_conn){.conn = session->client, .shared = session->shared};
    if (h2_conn_start(&client->h2, &handlers, session))
        return true;
    flow_refuse_memory(session->flow);
    return false;
}
