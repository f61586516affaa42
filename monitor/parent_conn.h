/*
 * Sends a request to the parent proxy and reads its reply, on a socket that the caller owns. The
 * caller decides what is asked for: nothing here judges or logs.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "monitor/socket_watch.h"

struct parent_conn {
    struct buffer out; /* the caller writes the request here; it may hold credentials */
    struct buffer in;
    struct socket_watcher *sockets;
    struct socket_watch watch;
    struct task *owner;
};

/* After PARSE_MORE from either call below, `owner` is scheduled when the socket is ready. */
void parent_conn_init(struct parent_conn *conn, struct socket_watcher *sockets, struct task *owner);
/* Call before the socket is closed. Frees the buffers; `conn` can then serve another socket. */
void parent_conn_reset(struct parent_conn *conn);

/* Sends what is left of `out`. PARSE_BAD leaves errno set. */
MUST_USE enum parse_result parent_conn_send(struct parent_conn *conn, int fd);
/*
 * Takes only the head of the reply to CONNECT off the socket, since what follows is the origin's.
 * Sets *status if the parent gave one. Any but 2xx is PARSE_BAD.
 */
MUST_USE enum parse_result parent_conn_read_reply(struct parent_conn *conn, int fd,
                                                  unsigned *status);
