/* What both ends of HTTP/2 do alike with nghttp2. A stream's user data is its exchange. */
#pragma once

#include "proxy/exchange/session.h"
#include "wire/http/http2_fields.h"

struct h2_conn {
    nghttp2_session *library;
    struct conn *conn;
    struct http_shared *shared;
    uint64_t round_trip_us; /* 0 towards a client, which is on this machine */
    bool failed;            /* for lack of memory; nghttp2 must not run again */
};

struct h2_handlers {
    bool is_server;
    nghttp2_on_begin_headers_callback begin_headers;
    nghttp2_on_header_callback header;
    nghttp2_on_frame_recv_callback frame;
    nghttp2_on_data_chunk_recv_callback data;
    nghttp2_on_stream_close_callback stream_close;
};

/* Starts `library` and queues our settings. `owner` goes to the handlers. False without memory. */
MUST_USE bool h2_conn_start(struct h2_conn *h2, const struct h2_handlers *handlers, void *owner);
/* False if the peer broke the protocol or left too many frames unread, or if `failed` is set. */
MUST_USE bool h2_conn_receive(struct h2_conn *h2);
void h2_conn_send(struct h2_conn *h2);
bool h2_conn_is_over(const struct h2_conn *h2);
/* Sets `failed` if `result`, from nghttp2, is a fatal error. */
void h2_conn_check(struct h2_conn *h2, int result);

/* For the `data` handler, also when the data is not wanted and `body` is NULL. */
void h2_conn_take_data(struct h2_conn *h2, struct body *body, struct text data);
/* Reopens the window for what was taken from `incoming`, and resumes `outgoing` if it has more. */
void h2_conn_update_stream(struct h2_conn *h2, int32_t stream, struct body *incoming,
                           struct body *outgoing);
/* For a data provider to return. A body that has failed is deferred: the caller resets it. */
ssize_t h2_conn_provide(struct h2_conn *h2, int32_t stream, struct body *body, uint8_t *space,
                        size_t size, uint32_t *flags);
