/*
 * One TCP connection, in clear or under TLS, as two queues of bytes. It schedules its owner when
 * it can make progress, and watches the socket only while something is waiting for it.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "proxy/loop/turn.h"

#include <openssl/ssl.h>

/* How much is read ahead of a reader, and how much may queue for a peer before its source waits. */
#define LINK_WINDOW ((size_t)64 * 1024)

/* Counts open sockets, so that descriptors can be shared out fairly. */
struct socket_count {
    size_t open;
    struct socket_count *whole; /* also counted there, unless NULL */
};

/* A zeroed link is closed. */
struct link {
    ev_io io;
    struct task *owner;
    struct socket_count *count;
    struct link_tls *tls;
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
void link_open(struct link *link, int fd, struct task *owner, struct socket_count *count);
bool link_is_open(const struct link *link);
/* Hands the connection and its queues to another owner, and leaves `from` closed. */
void link_move(struct link *to, struct link *from, struct task *owner);
/* `reset` makes sure that the peer sees a failure. Harmless on a closed link. */
void link_close(struct link *link, bool reset);

/* Reads what there is, until `in` holds `most`. Returns whether anything was added. */
bool link_fill(struct link *link, size_t most);
/* Drops bytes from `in`; views of it are no longer valid. */
void link_consume(struct link *link, size_t count);
/* Sends what it can of `out`, or discards it if broken. Returns whether nothing is left. */
bool link_flush(struct link *link);
/* Sends `bytes` after `out`, without a copy if the socket takes them. */
void link_send(struct link *link, struct text bytes);
size_t link_backlog(const struct link *link);
/* Half-closes once `out` is sent; returns whether it has. `ragged` leaves out close_notify. */
bool link_finish(struct link *link, bool ragged);

/*
 * Until a clean link_close, even this process's death resets the connection
 * instead of ending it.
 */
void link_guard(struct link *link);
/* Has the kernel probe a quiet peer, which also keeps the mappings of NAT devices alive. */
void link_keep_alive(struct link *link);

/*
 * For code that works on the socket itself: notes the result of a read or a write, with errno, and
 * returns how many bytes it moved.
 */
size_t link_note_read(struct link *link, ssize_t result);
size_t link_note_write(struct link *link, ssize_t result, size_t offered);
/* Schedules the owner when the socket turns writable, as at the end of connect(). */
void link_await_writable(struct link *link);

/* Takes `ssl`. What is in `in` is the start of the peer's handshake. */
MUST_USE bool link_start_tls(struct link *link, SSL *ssl);
/* After PARSE_BAD, OpenSSL's errors are still there to be read. */
MUST_USE enum parse_result link_handshake(struct link *link);
SSL *link_ssl(const struct link *link);
