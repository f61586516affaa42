#include "supervisor/host/listener.h"

#include <errno.h>
#include <netinet/in.h>

#define BACKLOG 65535 /* the kernel lowers it to net.core.somaxconn */
#define ACCEPTS_PER_TURN 32
#define PAUSE_SECONDS 0.02

int listener_open(struct endpoint *endpoint, struct error *error)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_socket(endpoint, &address);
    int on = 1;
    CLEANUP(fd_close)
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, BACKLOG) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
        endpoint_from_socket(&address, endpoint))
        return fd_take(&fd);
    error_system(error, "cannot listen on %s", endpoint_format(endpoint).text);
    error_remedy(error, error->number == EADDRNOTAVAIL ? "choose an address of this machine"
                                                       : "choose another port");
    return -1;
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct acceptor *acceptor = CONTAINER_OF(watcher, struct acceptor, readable);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        bool room = acceptor->has_room(acceptor);
        int fd = room ? accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
        if (room && fd < 0 && errno == EAGAIN)
            return;
        if (fd < 0) {
            ev_io_stop(loop, watcher);
            ev_timer_again(loop, &acceptor->pause);
            return;
        }
        acceptor->accepted(acceptor, fd);
    }
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    ev_timer_stop(loop, timer);
    ev_io_start(loop, &CONTAINER_OF(timer, struct acceptor, pause)->readable);
}

void acceptor_start(struct acceptor *acceptor, struct ev_loop *loop, int listener,
                    bool (*has_room)(const struct acceptor *),
                    void (*accepted)(struct acceptor *, int))
{
    *acceptor = (struct acceptor){.loop = loop, .has_room = has_room, .accepted = accepted};
    ev_io_init(&acceptor->readable, on_readable, listener, EV_READ);
    ev_timer_init(&acceptor->pause, on_pause_over, 0, PAUSE_SECONDS);
    ev_io_start(loop, &acceptor->readable);
}

void acceptor_stop(struct acceptor *acceptor)
{
    if (!acceptor->loop)
        return;
    ev_io_stop(acceptor->loop, &acceptor->readable);
    ev_timer_stop(acceptor->loop, &acceptor->pause);
    fd_close(&acceptor->readable.fd);
    acceptor->loop = NULL;
}
