/* A message's content on its way from one connection to another. Its reader sets the pace. */
#pragma once

#include "proxy/loop/conn.h"
#include "wire/http/http1.h"

/* The most that an HTTP/2 peer may send ahead on one stream, once its window is widened. */
#define BODY_WINDOW (512 * 1024)

struct body {
    struct buffer bytes;
    size_t kept;        /* already taken, but kept in case the request must be sent again */
    size_t credit;      /* taken, and not yet given back to an HTTP/2 sender's window */
    size_t *wide_count; /* that counts it, if its window is wide */
    uint64_t owed;      /* of a declared length */
    bool has_length, keeps, discards, drops_trailers;
    bool ended;
    bool ragged;   /* it ended with a TLS connection that had no close_notify */
    bool failed;   /* it will never be whole */
    bool deferred; /* an HTTP/2 receiver is waiting for more */
    struct message trailers;
};

/* For the body that follows `head`. */
void body_start(struct body *body, const struct message *head, bool keeps);
void body_free(struct body *body);

/* Both set `failed` rather than let the content differ from its declared length. */
void body_add(struct body *body, struct text bytes);
void body_end(struct body *body);

struct text body_peek(const struct body *body);
void body_take(struct body *body, size_t count);
/* Has it ended well, and been taken to its end? */
bool body_is_done(const struct body *body);
/* Makes what was taken available again. False if that is no longer possible. */
MUST_USE bool body_rewind(struct body *body);
void body_stop_keeping(struct body *body);
/* From now on nobody wants the content. */
void body_discard(struct body *body);

/* Moves content from a link, as far as there is room. Returns how many bytes of input that took. */
size_t body_read_http1(struct body *body, struct http1_body *reader, struct conn *from,
                       struct http_fault *fault);
/* Queues content on a link, as far as there is room. Returns whether it queued the body's end. */
MUST_USE bool body_write_http1(struct body *body, enum framing framing, struct conn *to);
