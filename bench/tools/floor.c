/*
 * floor ADDRESS PORT ORIGIN_ADDRESS ORIGIN_PORT: the least that a relay can do, with epoll and
 * splice. It reads no name, judges nothing, logs nothing, and closes both sides when one ends.
 */
#include "bench/tools/sockets.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#define DESCRIPTORS_MAX 32768
#define EVENTS_MAX 256
#define PIPE_SIZE (1024 * 1024)

struct pipe {
    int fds[2];
};

/* A socket, by its descriptor. It has a pipe only while that holds bytes for it. */
struct side {
    bool open;
    int other;
    struct pipe pipe;
    size_t held;
};

struct floor {
    int epoll, listener;
    struct sockaddr_in origin;
    struct side sides[DESCRIPTORS_MAX];
    struct pipe spare[DESCRIPTORS_MAX];
    size_t spare_count;
};

static struct pipe pipe_borrow(struct floor *floor)
{
    if (floor->spare_count)
        return floor->spare[--floor->spare_count];
    struct pipe pipe;
    if (pipe2(pipe.fds, O_NONBLOCK) != 0)
        err(1, "cannot make a pipe");
    (void)fcntl(pipe.fds[0], F_SETPIPE_SZ, PIPE_SIZE); /* refused past a user's quota */
    return pipe;
}

static void watch(struct floor *floor, int operation, int fd)
{
    const struct side *side = &floor->sides[fd];
    struct epoll_event event = {.events = (side->held ? EPOLLOUT : 0) |
                                          (floor->sides[side->other].held ? 0 : EPOLLIN),
                                .data.fd = fd};
    if (epoll_ctl(floor->epoll, operation, fd, &event) != 0)
        err(1, "cannot watch a socket");
}

static void watch_both(struct floor *floor, int operation, int fd)
{
    watch(floor, operation, fd);
    watch(floor, operation, floor->sides[fd].other);
}

static void admit(struct floor *floor)
{
    int client = accept4(floor->listener, NULL, NULL, SOCK_NONBLOCK);
    int origin = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (client < 0 || origin < 0 || origin >= DESCRIPTORS_MAX)
        err(1, "cannot take a connection");
    socket_no_delay(origin);
    if (connect(origin, (struct sockaddr *)&floor->origin, sizeof floor->origin) != 0 &&
        errno != EINPROGRESS)
        err(1, "cannot connect");
    floor->sides[client] = (struct side){.open = true, .other = origin};
    floor->sides[origin] = (struct side){.open = true, .other = client};
    watch_both(floor, EPOLL_CTL_ADD, client);
}

static void side_close(struct floor *floor, int fd)
{
    struct side *side = &floor->sides[fd];
    if (side->held) {
        close(side->pipe.fds[0]);
        close(side->pipe.fds[1]);
    }
    side->open = false;
    close(fd);
}

/* This and the next return false when the tunnel is over. */
static bool deliver(struct floor *floor, int fd, bool was_blocked)
{
    struct side *side = &floor->sides[fd];
    ssize_t sent = splice(side->pipe.fds[0], NULL, fd, NULL, side->held, SPLICE_F_NONBLOCK);
    if (sent < 0 && errno != EAGAIN)
        return false;
    side->held -= sent > 0 ? (size_t)sent : 0;
    if (!side->held)
        floor->spare[floor->spare_count++] = side->pipe;
    if (was_blocked != (side->held > 0))
        watch_both(floor, EPOLL_CTL_MOD, fd);
    return true;
}

static bool collect(struct floor *floor, int fd)
{
    int other = floor->sides[fd].other;
    struct side *receiver = &floor->sides[other];
    if (receiver->held)
        return true;
    receiver->pipe = pipe_borrow(floor);
    ssize_t got = splice(fd, NULL, receiver->pipe.fds[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    if (got <= 0) {
        floor->spare[floor->spare_count++] = receiver->pipe;
        return got < 0 && errno == EAGAIN;
    }
    receiver->held = (size_t)got;
    return deliver(floor, other, false);
}

static void handle(struct floor *floor, int fd, uint32_t events)
{
    const struct side *side = &floor->sides[fd];
    if (fd == floor->listener) {
        admit(floor);
    } else if (side->open && ((events & EPOLLERR) ||
                              ((events & EPOLLOUT) && side->held && !deliver(floor, fd, true)) ||
                              ((events & EPOLLIN) && !collect(floor, fd)))) {
        side_close(floor, side->other);
        side_close(floor, fd);
    }
}

int main(int argc, char **argv)
{
    static struct floor floor;
    if (argc != 5)
        errx(2, "usage: floor ADDRESS PORT ORIGIN_ADDRESS ORIGIN_PORT");
    (void)signal(SIGPIPE, SIG_IGN);
    floor.epoll = epoll_create1(0);
    floor.listener = socket_listen(socket_address(argv[1], argv[2]));
    floor.origin = socket_address(argv[3], argv[4]);
    watch(&floor, EPOLL_CTL_ADD, floor.listener);
    for (;;) {
        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(floor.epoll, events, EVENTS_MAX, -1);
        if (count < 0 && errno != EINTR)
            err(1, "cannot wait");
        for (int i = 0; i < count; i++)
            handle(&floor, events[i].data.fd, events[i].events);
    }
}
