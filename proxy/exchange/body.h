/* A message's content on its way from one connection to the other. Its reader sets the pace. */
#pragma once

#include "proxy/flow/conn.h"
#include "wire/http/http1.h"

/* The largest window that an HTTP/2 sender is ever given for one stream. */
#define BODY_WINDOW_MAX ((size_t)16 * 1024 * 1024)

/* HTTP/2 flow control for the stream on which a body arrives. */
struct body_window {
    size_t credit; /* bytes that were taken, and not yet given back to the sender */
    size_t growth; /* beyond HTTP/2's initial window */
    size_t *total; /* the sandbox's, which includes `growth` */
    size_t taken;  /* since `since_us` */
    uint64_t since_us;
};

struct body {
    struct buffer bytes;
    struct message trailers;
    struct body_window window;
    struct reply_filter *filter; /* borrowed, or NULL; `bytes` is then what it gave */
    size_t filtered;             /* bytes that went into it, and that are not yet credit */
    size_t held;                 /* of `bytes`: those that no longer hold the sender back */
    uint64_t remaining;          /* of a declared length */
    bool has_length, discards, drops_trailers;
    bool ends_connection; /* no request may follow it on an HTTP/1 connection to an origin */
    bool ended;
    bool truncated; /* it ended with a TLS connection that had no close_notify */
    bool failed;    /* it will never be complete */
    bool deferred;  /* nghttp2 is waiting for more of it */
    bool was_reset; /* its sender reset the HTTP/2 stream, with `reset_code` */
    uint32_t reset_code;
};

/* For the body that follows `head`. */
void body_start(struct body *body, const struct message *head);
void body_free(struct body *body);

/* Both set `failed` if the content differs from its declared length. */
void body_add(struct body *body, struct text bytes);
void body_end(struct body *body);

struct text body_peek(const struct body *body);
void body_take(struct body *body, size_t count);
/*
 * Lets the sender go on although the content is not taken, until there are over `most` bytes.
 * Returns whether any had come since the last call.
 */
bool body_hold(struct body *body, size_t most);
/* Has it ended well, and been taken to its end? */
bool body_is_done(const struct body *body);
/* Drops the content, now and from now on. */
void body_discard(struct body *body);

/*
 * Reads from an HTTP/1 connection, up to the size of the longest head. If the reads are batched and
 * the receiver of `body` keeps up, it reads a whole batch. `body` is NULL between messages.
 */
void http1_fill(struct conn *conn, const struct body *body);
/* Moves content from a connection, as far as there is room. Returns how much input that took. */
size_t body_read_http1(struct body *body, struct http1_body *reader, struct conn *from,
                       struct http_fault *fault);
/* Queues content on a connection, as far as there is room. Returns whether it queued the end. */
MUST_USE bool body_write_http1(struct body *body, enum framing framing, struct conn *to);
