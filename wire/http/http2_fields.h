/* HTTP/2 header blocks (RFC 9113 section 8) to and from the message form. Free of I/O. */
#pragma once

#include "wire/http/message.h"

#include <nghttp2/nghttp2.h>

enum http2_block {
    HTTP2_REQUEST,
    HTTP2_RESPONSE,
    HTTP2_TRAILERS,
};

/* Adds one field as received. Checks all that HTTP/1 needs, relying on nothing from nghttp2. */
MUST_USE bool http2_fields_add(struct message *message, enum http2_block block, struct text name,
                               struct text value, struct http_fault *fault);
/*
 * After the last field of a head: checks it, joins cookies and sets the framing. `ended` is the
 * END_STREAM flag, and `method` is the request's when this is a response.
 */
MUST_USE bool http2_fields_finish(struct message *message, enum http2_block block, bool ended,
                                  struct text method, struct http_fault *fault);

/* A block to submit. Points into itself and the message; nghttp2 copies and lower-cases it. */
struct http2_fields {
    nghttp2_nv pairs[MESSAGE_FIELDS_MAX + 8];
    size_t count;
    char status[4], length[24];
};

/* Credentials are marked never to be indexed. */
void http2_fields_render(struct http2_fields *fields, const struct message *message,
                         enum http2_block block);
