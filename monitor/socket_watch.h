/*
 * Waits for a socket that will be passed to a proxy. libev relies on close() to take a socket out
 * of its epoll set, which does not happen while another process holds the socket. So these sockets
 * have an epoll set of their own.
 */
#pragma once

#include "base/task.h"

struct socket_watcher {
    ev_io io;
};

/* Zeroed, it is inactive. */
struct socket_watch {
    struct socket_watcher *watcher; /* NULL while inactive */
    struct task *owner;
    int fd;
};

MUST_USE bool socket_watcher_open(struct socket_watcher *watcher, struct ev_loop *loop);
void socket_watcher_close(struct socket_watcher *watcher, struct ev_loop *loop);

/* When `fd` has one of these epoll events, the watch stops and `owner` is scheduled. */
MUST_USE bool socket_watch_start(struct socket_watch *watch, struct socket_watcher *watcher, int fd,
                                 uint32_t events, struct task *owner);
void socket_watch_stop(struct socket_watch *watch);
