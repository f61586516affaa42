/*
 * One TCP connection, in clear or under TLS, as two queues of bytes. It schedules its owner when
 * it can make progress, and watches the socket only while something is waiting for it.
 *
 * Reads of a fast one-way stream are batched: the kernel reports the socket readable only when
 * much has arrived, and a timer collects the rest. A write to the peer ends the batching, since the
 * peer may be waiting for an answer, and so does a stream that slows down.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/task.h"

#include <openssl/ssl.h>

/* How much is read ahead of a reader, and how much may queue for a peer before its source waits. */
#define CONN_WINDOW ((size_t)64 * 1024)
/* A read this large is taken for part of a bulk transfer. */
#define CONN_BULK_LEAST ((size_t)16 * 1024)
/* How much arrives before a socket whose reads are batched is reported readable. */
#define CONN_BATCH ((size_t)256 * 1024)

/* All of a proxy's connections, so that their buffers in the kernel can be measured. */
struct conn_set {
    struct list all;
    ev_timer *on_stall; /* started when a connection is blocked or paused */
};

/* A zeroed connection is closed. */
struct conn {
    ev_io io;
    struct task *owner;
    struct conn_set *set;
    struct list link;
    struct conn_tls *tls;
    struct buffer in, out;
    ev_timer batch;       /* restarted by each read, while reads are batched */
    uint32_t batch_bytes; /* read since the last write, or since the timer last fired */
    bool is_batching;
    bool is_bulk;   /* the last conn_fill read a lot */
    bool readable;  /* the socket may have something */
    bool blocked;   /* the socket takes no more for now */
    bool paused;    /* reading stopped for want of room */
    bool ended;     /* nothing more will arrive */
    bool truncated; /* it ended under TLS without close_notify */
    bool failed;    /* it was reset, or TLS or memory failed */
    bool broken;    /* nothing more can be sent */
    bool finished;  /* we have said that we send no more */
    bool held;      /* its owner lets nothing be sent for now */
};

/*
 * Owns `fd`, which has had tcp_prepare_for_proxy: unless it is closed cleanly, even this process's
 * death resets it. With -1, bytes queue up until conn_set_socket.
 */
void conn_open(struct conn *conn, int fd, struct task *owner, struct conn_set *set);
void conn_set_socket(struct conn *conn, int fd);
bool conn_is_open(const struct conn *conn);
/* Makes it look reset to its owner, which then closes it. */
void conn_fail(struct conn *conn);
/* `reset` makes sure that the peer sees a failure. Harmless on a closed connection. */
void conn_close(struct conn *conn, bool reset);

/* Reads what there is, until `in` holds `most`. Returns whether anything was added. */
bool conn_fill(struct conn *conn, size_t most);
/* Drops bytes from `in`; views of it are no longer valid. */
void conn_consume(struct conn *conn, size_t count);
/* Appends all of `in` to `buffer`, as buffer_move does. */
void conn_move_input(struct conn *conn, struct buffer *buffer);
/* Sends what it can of `out`, or discards it if broken. Returns whether nothing is left. */
bool conn_flush(struct conn *conn);
/* Sends `bytes` after `out`, without a copy if the socket takes them. */
void conn_send(struct conn *conn, struct text bytes);
size_t conn_backlog(const struct conn *conn);
/* Half-closes once `out` is sent; returns whether it has. `truncated` leaves out close_notify. */
bool conn_finish(struct conn *conn, bool truncated);

/* Has the kernel probe a quiet peer, which also keeps the mappings of NAT devices alive. */
void conn_keep_alive(struct conn *conn);

/*
 * For code that works on the socket itself: notes the result of a read or a write, with errno, and
 * returns how many bytes it moved.
 */
size_t conn_note_read(struct conn *conn, ssize_t result);
size_t conn_note_write(struct conn *conn, ssize_t result, size_t offered);
/* Counts a read towards batching. Only for a reader that takes CONN_BATCH or more at once. */
void conn_batch_reads(struct conn *conn, size_t count);

/* Takes `ssl`. What is in `in` is the start of the peer's handshake. */
MUST_USE bool conn_start_tls(struct conn *conn, SSL *ssl);
/* After PARSE_BAD, OpenSSL's errors are still there to be read. */
MUST_USE enum parse_result conn_handshake(struct conn *conn);
SSL *conn_ssl(const struct conn *conn);
