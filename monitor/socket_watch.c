#include "monitor/socket_watch.h"

#include <sys/epoll.h>

#define EVENTS_PER_TURN 64

static void on_events(struct ev_loop *loop UNUSED, ev_io *io, int ready UNUSED)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(io->fd, events, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        struct socket_watch *watch = events[i].data.ptr;
        socket_watch_stop(watch);
        task_schedule(watch->owner);
    }
}

bool socket_watcher_open(struct socket_watcher *watcher, struct ev_loop *loop)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    ev_io_init(&watcher->io, on_events, fd, EV_READ);
    if (fd >= 0)
        ev_io_start(loop, &watcher->io);
    return fd >= 0;
}

void socket_watcher_close(struct socket_watcher *watcher, struct ev_loop *loop)
{
    ev_io_stop(loop, &watcher->io);
    fd_close(&watcher->io.fd);
}

bool socket_watch_start(struct socket_watch *watch, struct socket_watcher *watcher, int fd,
                        uint32_t events, struct task *owner)
{
    socket_watch_stop(watch);
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(watcher->io.fd, EPOLL_CTL_ADD, fd, &event) != 0)
        return false;
    *watch = (struct socket_watch){watcher, owner, fd};
    return true;
}

void socket_watch_stop(struct socket_watch *watch)
{
    if (watch->watcher)
        (void)epoll_ctl(watch->watcher->io.fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->watcher = NULL;
}
