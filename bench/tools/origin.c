/* origin ADDRESS PORT: the far end of the benchmark's tunnels. See order.h. */
#include "base/clock.h"
#include "bench/tools/order.h"
#include "bench/tools/sockets.h"

#include <err.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define THREADS 160
#define EVENTS_MAX 64
#define EVENT_PAUSE_US 200
#define PACED_PIECE ((size_t)16 * 1024) /* a full TLS record */

struct origin {
    int listener;
    int served; /* an epoll set of the connections that only wait to be closed */
};

static bool send_paced(int fd, uint64_t size, uint64_t rate)
{
    uint64_t began_us = clock_monotonic_us();
    for (uint64_t sent = 0; sent < size; sent += PACED_PIECE) {
        uint64_t due_us = began_us + sent * 1000000 / rate, now_us = clock_monotonic_us();
        if (now_us < due_us)
            usleep((useconds_t)(due_us - now_us));
        if (!socket_send_filler(fd, size_min(size - sent, PACED_PIECE)))
            return false;
    }
    return true;
}

/* After bulk, the event is sent once all the bulk has left, so that it travels alone. */
static bool serve_event(int fd)
{
    struct order order;
    if (!socket_receive(fd, &order, sizeof order) || !socket_send_filler(fd, order.down))
        return false;
    for (int unsent = order.down > 0; unsent && ioctl(fd, SIOCOUTQNSD, &unsent) == 0;)
        usleep(EVENT_PAUSE_US);
    uint64_t now = clock_monotonic_us();
    return socket_send(fd, &now, sizeof now);
}

static bool serve(int fd)
{
    static const char answer[ANSWER_SIZE] = ANSWER_START;
    uint8_t hello[HELLO_SIZE_MAX];
    struct order order;
    if (!socket_receive(fd, hello, RECORD_HEADER_SIZE))
        return false;
    size_t size = RECORD_HEADER_SIZE + (size_t)(hello[3] << 8 | hello[4]);
    if (size > sizeof hello || size < HELLO_RANDOM_AT + sizeof order ||
        !socket_receive(fd, hello + RECORD_HEADER_SIZE, size - RECORD_HEADER_SIZE))
        return false;
    memcpy(&order, hello + HELLO_RANDOM_AT, sizeof order);
    if (!socket_send(fd, answer, sizeof answer) || !socket_receive_filler(fd, order.up) ||
        !(order.rate ? send_paced(fd, order.down, order.rate) : socket_send_filler(fd, order.down)))
        return false;
    while (order.repeats && serve_event(fd))
        continue;
    return true;
}

static void *accept_forever(void *argument)
{
    const struct origin *origin = argument;
    for (int fd; (fd = accept(origin->listener, NULL, NULL)) >= 0;) {
        struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
        if (!serve(fd) || epoll_ctl(origin->served, EPOLL_CTL_ADD, fd, &event) != 0)
            close(fd);
    }
    err(1, "cannot accept");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: origin ADDRESS PORT");
    struct origin origin = {socket_listen(socket_address(argv[1], argv[2])), epoll_create1(0)};
    pthread_t thread;
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&thread, NULL, accept_forever, &origin) != 0)
            errx(1, "cannot start a thread");
    struct epoll_event events[EVENTS_MAX];
    for (int count; (count = epoll_wait(origin.served, events, EVENTS_MAX, -1)) >= 0;)
        for (int i = 0; i < count; i++)
            close(events[i].data.fd);
    err(1, "cannot wait");
}
