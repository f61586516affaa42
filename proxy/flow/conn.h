/*
 * One TCP connection, in clear or under TLS, as two queues of bytes. It schedules its owner when
 * it can make progress, and watches the socket only while something is waiting for it.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "proxy/loop/sched.h"

#include <openssl/ssl.h>

/* How much is read ahead of a reader, and how much may queue for a peer before its source waits. */
#define LINK_WINDOW ((size_t)64 * 1024)

/* Counts open sockets, so that descriptors can be shared out fairly. */
struct socket_count {
    size_t open;
    struct socket_count *whole; /* also counted there, unless NULL */
};

/* A zeroed link is closed. */
struct conn {
    ev_io io;
    struct task *owner;
    struct socket_count *count;
    struct conn_tls *tls;
    struct buffer in, out;
    bool readable; /* the socket may have something */
    bool blocked;  /* the socket takes no more for now */
    bool paused;   /* reading stopped for want of room */
    bool ended;    /* nothing more will arrive */
    bool ragged;   /* it ended under TLS without close_notify */
    bool failed;   /* it was reset, or TLS or memory failed */
    bool broken;   /* nothing more can be sent */
    bool finished; /* we have said that we send no more */
    bool guarded;
};

/* Owns `fd`, which is non-blocking. */
void conn_open(struct conn *conn, int fd, struct task *owner, struct socket_count *count);
bool conn_is_open(const struct conn *conn);
/* Hands the connection and its queues to another owner, and leaves `from` closed. */
void conn_move(struct conn *to, struct conn *from, struct task *owner);
/* `reset` makes sure that the peer sees a failure. Harmless on a closed link. */
void conn_close(struct conn *conn, bool reset);

/* Reads what there is, until `in` holds `most`. Returns whether anything was added. */
bool conn_fill(struct conn *conn, size_t most);
/* Drops bytes from `in`; views of it are no longer valid. */
void conn_consume(struct conn *conn, size_t count);
/* Sends what it can of `out`, or discards it if broken. Returns whether nothing is left. */
bool conn_flush(struct conn *conn);
/* Sends `bytes` after `out`, without a copy if the socket takes them. */
void conn_send(struct conn *conn, struct text bytes);
size_t conn_backlog(const struct conn *conn);
/* Half-closes once `out` is sent; returns whether it has. `ragged` leaves out close_notify. */
bool conn_finish(struct conn *conn, bool ragged);

/*
 * Until a clean conn_close, even this process's death resets the connection
 * instead of ending it.
 */
void conn_reset_on_close(struct conn *conn);
/* Has the kernel probe a quiet peer, which also keeps the mappings of NAT devices alive. */
void conn_keep_alive(struct conn *conn);

/*
 * For code that works on the socket itself: notes the result of a read or a write, with errno, and
 * returns how many bytes it moved.
 */
size_t conn_note_read(struct conn *conn, ssize_t result);
size_t conn_note_write(struct conn *conn, ssize_t result, size_t offered);
/* Schedules the owner when the socket turns writable, as at the end of connect(). */
void conn_await_writable(struct conn *conn);

/* Takes `ssl`. What is in `in` is the start of the peer's handshake. */
MUST_USE bool conn_start_tls(struct conn *conn, SSL *ssl);
/* After PARSE_BAD, OpenSSL's errors are still there to be read. */
MUST_USE enum parse_result conn_handshake(struct conn *conn);
SSL *conn_ssl(const struct conn *conn);
