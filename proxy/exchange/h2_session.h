/* What both ends of HTTP/2 do alike with nghttp2. A stream's user data is its exchange. */
#pragma once

#include "proxy/exchange/exchange.h"
#include "wire/http/http2_fields.h"

struct session_handlers {
    nghttp2_on_begin_headers_callback begin_headers;
    nghttp2_on_header_callback header;
    nghttp2_on_frame_recv_callback frame;
    nghttp2_on_data_chunk_recv_callback data;
    nghttp2_on_stream_close_callback stream_close;
};

/* With our settings queued, and windows that open only as bodies are taken. NULL without memory. */
MUST_USE nghttp2_session *session_new(bool is_server, const struct session_handlers *handlers,
                                      void *owner);
/*
 * PARSE_DONE once the link has ended and all of its input is handled. PARSE_BAD if the session
 * cannot go on; want of memory also fails the link.
 */
MUST_USE enum parse_result session_receive(nghttp2_session *session, struct conn *conn);
/* False if the session cannot go on. */
MUST_USE bool session_send(nghttp2_session *session, struct conn *conn);
bool session_is_over(nghttp2_session *session);

/* What the `header` handler returns. One compressed byte can stand for kilobytes of work. */
int session_after_header(const struct conn *conn);
/* For the `data` handler; `body` may be NULL. */
MUST_USE bool session_take_data(nghttp2_session *session, struct body *body, struct text data);
/*
 * Reopens the window for what was taken from `incoming`, and resumes `outgoing` if it has more.
 * `wide_count` is the sandbox's.
 */
MUST_USE bool session_tend_stream(nghttp2_session *session, int32_t stream, struct body *incoming,
                                  struct body *outgoing, size_t *wide_count);
/* For a data provider: what it should return. */
ssize_t session_provide(nghttp2_session *session, int32_t stream, struct body *body, uint8_t *space,
                        size_t size, uint32_t *flags);
/* The size of the names and values, for quotas. */
size_t session_fields_size(const struct http2_fields *fields);
