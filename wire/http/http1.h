/* HTTP/1.x (RFC 9112) to and from the message form. Strict, and free of I/O. */
#pragma once

#include "base/cursor.h"
#include "wire/http/message.h"

#define HTTP1_CHUNK_LINE_MAX 4096
#define HTTP1_CHUNK_OVERHEAD_MAX (64 * 1024) /* bytes of extensions beyond those of content */
/* The most input that a parser here can need at once: a head, after an empty line. */
#define HTTP1_INPUT_MAX (MESSAGE_HEAD_MAX + 2)

/* Remembers how far a head has been searched, so that no byte is searched twice. Start zeroed. */
struct http1_scan {
    size_t searched;
};

/*
 * `input` is all that has arrived of the head, and perhaps more. On PARSE_DONE, *used says how
 * much was the head, and `scan` is ready for the next. The caller frees `message` in every case.
 */
MUST_USE enum parse_result http1_parse_request(struct http1_scan *scan, struct text input,
                                               struct message *message, size_t *used,
                                               struct http_fault *fault);
/* `method` is the request's: replies to HEAD, and a 2xx to CONNECT, have no body. */
MUST_USE enum parse_result http1_parse_response(struct http1_scan *scan, struct text input,
                                                struct text method, struct message *message,
                                                size_t *used, struct http_fault *fault);

/* Do these first bytes begin "METHOD target HTTP/1."? PARSE_MORE while they still could. */
MUST_USE enum parse_result http1_sniff(struct text input);

/* Takes the framing off a body. Only `trailers` is public; release it with message_free. */
struct http1_body {
    struct message trailers; /* without fields that may not be trailers */
    enum framing framing;
    unsigned state;
    bool tolerant;
    uint64_t left;
    size_t overhead;
    struct http1_scan scan;
};

void http1_body_start(struct http1_body *body, const struct message *head);
/*
 * Consumes from *input and yields at most `most` bytes of content in *content, a view of the
 * input. PARSE_DONE, which may come with content, ends the body. On PARSE_MORE call again while
 * it consumes; what it leaves must be offered again. FRAMING_TO_CLOSE never ends here.
 */
MUST_USE enum parse_result http1_body_read(struct http1_body *body, struct text *input, size_t most,
                                           struct text *content, struct http_fault *fault);

/* The writers speak HTTP/1.1, in which FRAMING_STREAM is chunked. */

/* Not for CONNECT. */
void http1_write_request(struct buffer *out, const struct message *request, bool closes);
/* All of that but the request line. */
void http1_write_request_fields(struct buffer *out, const struct message *request, bool closes);
/* Says "Connection: close" if `closes`, and "keep-alive" to an HTTP/1.0 client that stays. */
void http1_write_response(struct buffer *out, const struct message *response, enum framing framing,
                          bool closes, unsigned client_version);
void http1_write_chunk(struct buffer *out, struct text content); /* not empty */
void http1_write_last_chunk(struct buffer *out, const struct message *trailers);
