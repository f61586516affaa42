#include "ipc/channel.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "base/list.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* A batch is sent once it is this long, so that the next message still fits a datagram. */
#define BATCH_BYTES (16 * 1024)
#define DATAGRAM_MAX (BATCH_BYTES + CHANNEL_MESSAGE_MAX)
/* Allocated at the start, so that a refusal for want of memory can still be reported. */
#define BATCH_RESERVED 2048
/* How soon to try again when the kernel will take no more descriptors in flight. */
#define RETRY_SECONDS 0.002

struct channel {
    struct ev_loop *loop;
    ev_io reader, writer;
    ev_timer retry;
    const struct channel_options *options;
    void *owner;
    struct buffer batch;
    size_t batch_count, message_start;
    struct list queue;
    size_t backlog;
    bool dispatching, freed;
    bool last_had_fds; /* of the datagrams received */
};

struct queued_datagram {
    struct list link;
    struct text bytes; /* follows `fds` */
    size_t fd_count;
    int fds[];
};

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * CHANNEL_FDS_MAX)];
};

bool channel_pair(int fds[2], struct error *error)
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds) == 0 ||
           error_system(error, "cannot make a channel between processes");
}

/* A proxy may not call sendmsg() on a channel, so bytes alone go by send(). */
static ssize_t send_datagram(int fd, struct text bytes, const int *fds, size_t fd_count)
{
    if (fd_count == 0)
        return send(fd, bytes.data, bytes.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    union fd_control control = {.space = ""};
    struct iovec piece = {(void *)bytes.data, bytes.length};
    struct msghdr header = {.msg_iov = &piece,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_SPACE(sizeof(int) * fd_count)};
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int) * fd_count),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), fds, sizeof(int) * fd_count);
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* No message may be skipped. Both ends see the channel close, after what has been sent. */
static void channel_break(struct channel *channel)
{
    shutdown(channel->reader.fd, SHUT_RDWR);
}

/* Returns false if the datagram must wait, and then arranges another try. */
static bool transmit(struct channel *channel, struct text bytes, const int *fds, size_t fd_count)
{
    if (send_datagram(channel->writer.fd, bytes, fds, fd_count) >= 0)
        return true;
    if (errno == EAGAIN) {
        ev_io_start(channel->loop, &channel->writer);
        return false;
    }
    if (errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM || errno == EINTR) {
        ev_timer_again(channel->loop, &channel->retry);
        return false;
    }
    channel_break(channel);
    return true;
}

static void dequeue(struct channel *channel, struct queued_datagram *queued)
{
    list_remove(&queued->link);
    channel->backlog -= queued->bytes.length;
    for (size_t i = 0; i < queued->fd_count; i++)
        fd_close(&queued->fds[i]);
    explicit_bzero((void *)queued->bytes.data, queued->bytes.length);
    free(queued);
}

static bool enqueue(struct channel *channel, struct text bytes, const int *fds, size_t fd_count)
{
    struct queued_datagram *queued = malloc(sizeof *queued + sizeof(int) * fd_count + bytes.length);
    if (!queued)
        return false;
    *queued = (struct queued_datagram){
        .bytes = {memcpy(&queued->fds[fd_count], bytes.data, bytes.length), bytes.length}};
    list_append(&channel->queue, &queued->link);
    channel->backlog += bytes.length;
    for (; queued->fd_count < fd_count; queued->fd_count++) {
        queued->fds[queued->fd_count] = fcntl(fds[queued->fd_count], F_DUPFD_CLOEXEC, 3);
        if (queued->fds[queued->fd_count] < 0) {
            dequeue(channel, queued);
            return false;
        }
    }
    return true;
}

static void send_queued(struct channel *channel)
{
    ev_io_stop(channel->loop, &channel->writer);
    ev_timer_stop(channel->loop, &channel->retry);
    LIST_EACH (link, &channel->queue) {
        struct queued_datagram *queued = CONTAINER_OF(link, struct queued_datagram, link);
        if (!transmit(channel, queued->bytes, queued->fds, queued->fd_count))
            return;
        dequeue(channel, queued);
    }
}

static void on_writable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    send_queued(CONTAINER_OF(watcher, struct channel, writer));
}

static void on_retry(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    send_queued(CONTAINER_OF(timer, struct channel, retry));
}

static bool send_batch(struct channel *channel, const int *fds, size_t fd_count)
{
    struct text bytes = buffer_text(&channel->batch);
    if (!(list_empty(&channel->queue) && transmit(channel, bytes, fds, fd_count)) &&
        !enqueue(channel, bytes, fds, fd_count))
        return false;
    explicit_bzero((void *)bytes.data, bytes.length); /* it may hold secrets */
    buffer_truncate(&channel->batch, 0);
    channel->batch_count = 0;
    return true;
}

struct buffer *channel_begin(struct channel *channel)
{
    channel->message_start = buffer_length(&channel->batch);
    buffer_add_u32(&channel->batch, 0);
    return &channel->batch;
}

bool channel_end(struct channel *channel, const int *fds, size_t fd_count)
{
    INVARIANT(fd_count <= CHANNEL_FDS_MAX);
    struct text batch = buffer_text(&channel->batch);
    if (!channel->batch.failed && channel->backlog < channel->options->queue_max) {
        uint32_t length = htonl((uint32_t)(batch.length - channel->message_start - sizeof length));
        memcpy((char *)batch.data + channel->message_start, &length, sizeof length);
        bool is_full = ++channel->batch_count == CHANNEL_BATCH_MAX || batch.length >= BATCH_BYTES;
        if (!(is_full || fd_count) || send_batch(channel, fds, fd_count))
            return true;
        channel->batch_count--;
    }
    buffer_truncate(&channel->batch, channel->message_start);
    return false;
}

void channel_flush(struct channel *channel)
{
    if (channel->batch_count && !send_batch(channel, NULL, 0))
        channel_break(channel);
}

bool channel_is_open(const struct channel *channel)
{
    return channel && ev_is_active(&channel->reader);
}

size_t channel_backlog(const struct channel *channel)
{
    return channel->backlog;
}

void channel_finish(struct channel *channel, int timeout_ms)
{
    uint64_t until_us = clock_monotonic_us() + (uint64_t)timeout_ms * 1000;
    channel_flush(channel);
    while (!list_empty(&channel->queue) && clock_monotonic_us() < until_us) {
        (void)poll(&(struct pollfd){.fd = channel->writer.fd, .events = POLLOUT}, 1, 10);
        send_queued(channel);
    }
}

/* Returns whether every message of the datagram was accepted. */
static bool dispatch(struct channel *channel, struct channel_message *datagram)
{
    struct cursor rest = cursor_over(datagram->bytes);
    for (size_t count = 0; cursor_left(&rest) && !channel->freed; count++) {
        struct cursor one;
        if (count == CHANNEL_BATCH_MAX || !cursor_vector(&rest, sizeof(uint32_t), &one))
            return false;
        struct channel_message message =
            cursor_left(&rest) ? (struct channel_message){0} : *datagram;
        message.bytes = one.rest;
        if (!channel->options->on_message(channel->owner, &message))
            return false;
    }
    return true;
}

static size_t take_fds(struct msghdr *header, int *fds)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return 0;
    size_t count = size_min((control->cmsg_len - CMSG_LEN(0)) / sizeof(int), CHANNEL_FDS_MAX);
    memcpy(fds, CMSG_DATA(control), count * sizeof(int));
    return count;
}

static bool receive(struct channel *channel)
{
    char bytes[DATAGRAM_MAX];
    int fds[CHANNEL_FDS_MAX];
    union fd_control control;
    bool accepts_fds = channel->options->accepts_fds;
    struct msghdr header = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                            .msg_iovlen = 1,
                            .msg_control = accepts_fds ? &control : NULL,
                            .msg_controllen = accepts_fds ? sizeof control : 0};
    ssize_t length = recvmsg(channel->reader.fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    /* The peer exited with messages unread. Its own last messages follow this error. */
    if (length < 0 && errno == ECONNRESET)
        return true;
    struct channel_message datagram = {.bytes = {bytes, length > 0 ? (size_t)length : 0},
                                       .fds = fds,
                                       .fd_count = length > 0 ? take_fds(&header, fds) : 0,
                                       .fds_lost = header.msg_flags & MSG_CTRUNC};
    channel->last_had_fds = datagram.fd_count > 0;
    channel->dispatching = true;
    bool accepted = length > 0 && !(header.msg_flags & MSG_TRUNC) &&
                    (accepts_fds || !datagram.fds_lost) && dispatch(channel, &datagram);
    if (!accepted && !channel->freed) {
        ev_io_stop(channel->loop, &channel->reader);
        channel->options->on_closed(channel->owner,
                                    length > 0 ? "it sent a message that is not allowed" : NULL);
    }
    channel->dispatching = false;
    explicit_bzero(bytes, datagram.bytes.length);
    for (size_t i = 0; i < datagram.fd_count; i++)
        fd_close(&fds[i]);
    if (!channel->freed)
        return accepted;
    free(channel);
    return false;
}

/* A descriptor ends its datagram, so more may follow it that were sent as one batch. */
static void on_readable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, reader);
    for (size_t count = 0; count < CHANNEL_BATCH_MAX; count++)
        if (!receive(channel) || !channel->last_had_fds)
            return;
}

bool channel_receive(struct channel *channel, int timeout_ms)
{
    if (!channel_is_open(channel))
        return false;
    if (timeout_ms)
        (void)poll(&(struct pollfd){.fd = channel->reader.fd, .events = POLLIN}, 1, timeout_ms);
    return receive(channel);
}

struct channel *channel_new(struct ev_loop *loop, int fd, const struct channel_options *options,
                            void *owner)
{
    struct buffer batch = BUFFER(DATAGRAM_MAX);
    struct channel *channel =
        buffer_reserve(&batch, BATCH_RESERVED) ? malloc(sizeof *channel) : NULL;
    if (!channel) {
        buffer_free(&batch);
        fd_close(&fd);
        return NULL;
    }
    *channel = (struct channel){.loop = loop, .options = options, .owner = owner, .batch = batch};
    list_init(&channel->queue);
    ev_io_init(&channel->reader, on_readable, fd, EV_READ);
    ev_io_init(&channel->writer, on_writable, fd, EV_WRITE);
    ev_timer_init(&channel->retry, on_retry, 0, RETRY_SECONDS);
    ev_io_start(loop, &channel->reader);
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    ev_io_stop(channel->loop, &channel->reader);
    ev_io_stop(channel->loop, &channel->writer);
    ev_timer_stop(channel->loop, &channel->retry);
    fd_close(&channel->reader.fd);
    LIST_EACH (link, &channel->queue)
        dequeue(channel, CONTAINER_OF(link, struct queued_datagram, link));
    buffer_wipe(&channel->batch);
    channel->freed = true;
    if (!channel->dispatching)
        free(channel);
}
