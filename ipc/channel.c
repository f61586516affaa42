#include "ipc/channel.h"

#include "base/json.h"
#include "base/list.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* So that a chatty peer cannot keep the loop from its other work. */
#define MESSAGES_PER_TURN 64
/* How soon to try again when the kernel will take no more descriptors in flight. */
#define RETRY_SECONDS 0.002

struct channel {
    struct ev_loop *loop;
    ev_io reader, writer;
    ev_timer retry;
    const struct channel_handlers *handlers;
    void *owner;
    struct list queue;
    size_t backlog;
    bool dispatching, freed, broken, blocking;
};

struct parcel {
    struct list link;
    char *text;
    size_t length, fd_count;
    int fds[];
};

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * CHANNEL_FDS_MAX)];
};

bool channel_pair(int fds[2], struct error *error)
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds) == 0 ||
           error_system(error, "cannot make a channel between processes");
}

static void parcel_free(struct parcel *parcel)
{
    for (size_t i = 0; i < parcel->fd_count; i++)
        fd_close(&parcel->fds[i]);
    explicit_bzero(parcel->text, parcel->length);
    free(parcel->text);
    free(parcel);
}

static bool transmit(int fd, const struct parcel *parcel, const int *fds, size_t fd_count)
{
    union rights rights = {.space = ""};
    struct iovec piece = {parcel->text, parcel->length};
    struct msghdr header = {.msg_iov = &piece, .msg_iovlen = 1};
    if (fd_count) {
        header.msg_control = &rights;
        header.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
        rights.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int) * fd_count),
                                         .cmsg_level = SOL_SOCKET,
                                         .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&rights.header), fds, sizeof(int) * fd_count);
    }
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

/* After a failed transmit: arranges another try, unless the peer is gone for good. */
static bool channel_wait(struct channel *channel)
{
    if (errno == EAGAIN) {
        ev_io_start(channel->loop, &channel->writer);
    } else if (errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM || errno == EINTR) {
        ev_timer_again(channel->loop, &channel->retry);
    } else {
        /* A message cannot be skipped. The reader will see the end and tell the owner. */
        channel->broken = true;
        shutdown(channel->reader.fd, SHUT_RDWR);
    }
    return !channel->broken;
}

static void channel_flush(struct channel *channel)
{
    ev_io_stop(channel->loop, &channel->writer);
    ev_timer_stop(channel->loop, &channel->retry);
    LIST_EACH (link, &channel->queue) {
        struct parcel *parcel = CONTAINER_OF(link, struct parcel, link);
        if (!transmit(channel->writer.fd, parcel, parcel->fds, parcel->fd_count)) {
            channel_wait(channel);
            return;
        }
        list_remove(link);
        channel->backlog -= parcel->length;
        parcel_free(parcel);
    }
}

static void on_writable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    channel_flush(CONTAINER_OF(watcher, struct channel, writer));
}

static void on_retry(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    channel_flush(CONTAINER_OF(timer, struct channel, retry));
}

static bool channel_enqueue(struct channel *channel, struct parcel *parcel, const int *fds,
                            size_t fd_count)
{
    if (channel->backlog + parcel->length > CHANNEL_QUEUE_MAX)
        return false;
    for (; parcel->fd_count < fd_count; parcel->fd_count++) {
        parcel->fds[parcel->fd_count] = fcntl(fds[parcel->fd_count], F_DUPFD_CLOEXEC, 3);
        if (parcel->fds[parcel->fd_count] < 0)
            return false;
    }
    list_append(&channel->queue, &parcel->link);
    channel->backlog += parcel->length;
    return true;
}

bool channel_send(struct channel *channel, json_t *body, const int *fds, size_t fd_count)
{
    INVARIANT(fd_count <= CHANNEL_FDS_MAX);
    char *text = body ? json_to_text(body, JSON_COMPACT) : NULL;
    json_decref(body);
    struct parcel *parcel = text ? malloc(sizeof *parcel + sizeof(int) * fd_count) : NULL;
    if (!parcel) {
        free(text);
        return false;
    }
    *parcel = (struct parcel){.text = text, .length = strlen(text)};
    bool usable = parcel->length <= CHANNEL_MESSAGE_MAX && !channel->broken;
    bool first = list_empty(&channel->queue);
    bool sent = usable && first && transmit(channel->writer.fd, parcel, fds, fd_count);
    if (usable && !sent && (!first || channel_wait(channel)) &&
        channel_enqueue(channel, parcel, fds, fd_count))
        return true;
    parcel_free(parcel);
    return sent;
}

void channel_set_blocking(struct channel *channel, bool blocking)
{
    channel->blocking = blocking;
}

bool channel_is_broken(const struct channel *channel)
{
    return channel->broken;
}

size_t channel_backlog(const struct channel *channel)
{
    return channel->backlog;
}

static void collect_fds(struct msghdr *header, struct channel_message *message)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(header);
    message->fds_lost = header->msg_flags & MSG_CTRUNC;
    if (!rights || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS)
        return;
    message->fd_count = size_min((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), CHANNEL_FDS_MAX);
    memcpy(message->fds, CMSG_DATA(rights), message->fd_count * sizeof(int));
}

/* Returns false when there is nothing to read. Otherwise fills `message`, or sets *fault. */
static bool receive(int fd, struct channel_message *message, const char **fault)
{
    char text[CHANNEL_MESSAGE_MAX];
    union rights rights;
    struct iovec piece = {text, sizeof text};
    struct msghdr header = {.msg_iov = &piece,
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    ssize_t length = recvmsg(fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (length >= 0)
        collect_fds(&header, message);
    if (length <= 0) {
        *fault = CHANNEL_CLOSED;
        return true;
    }
    if (!(header.msg_flags & MSG_TRUNC))
        message->body =
            json_from_text((struct text){text, (size_t)length}, JSON_REJECT_DUPLICATES, NULL);
    explicit_bzero(text, (size_t)length);
    message->type = json_string_value(json_object_get(message->body, "type"));
    if (!message->type)
        *fault = "its message could not be read";
    return true;
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, reader);
    const char *fault = NULL;
    channel->dispatching = true;
    size_t count = 0;
    while (!fault && !channel->freed && (channel->blocking || count++ < MESSAGES_PER_TURN)) {
        struct channel_message message = {0};
        if (!receive(watcher->fd, &message, &fault)) {
            if (!channel->blocking)
                break;
            (void)poll(&(struct pollfd){.fd = watcher->fd, .events = POLLIN}, 1, -1);
            continue;
        }
        if (fault) {
            ev_io_stop(loop, watcher);
            channel->broken = true;
            channel->handlers->closed(channel->owner, fault);
        } else {
            channel->handlers->message(channel->owner, &message);
        }
        json_decref(message.body);
        for (size_t j = 0; j < message.fd_count; j++)
            fd_close(&message.fds[j]);
    }
    channel->dispatching = false;
    if (channel->freed)
        free(channel);
}

struct channel *channel_new(struct ev_loop *loop, int fd, const struct channel_handlers *handlers,
                            void *owner)
{
    struct channel *channel = malloc(sizeof *channel);
    if (!channel) {
        fd_close(&fd);
        return NULL;
    }
    *channel = (struct channel){.loop = loop, .handlers = handlers, .owner = owner};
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
    for (struct list *link; (link = list_pop(&channel->queue));)
        parcel_free(CONTAINER_OF(link, struct parcel, link));
    channel->freed = true;
    if (!channel->dispatching)
        free(channel);
}
