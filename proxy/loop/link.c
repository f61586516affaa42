#include "proxy/loop/link.h"

#include "proxy/loop/link_tls.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

/* Owners stop at a window; this is for the head or frames that they add on top. */
#define QUEUE_MAX (32 * LINK_WINDOW)
#define KEEP_ALIVE_SECONDS 30

/*
 * Stopping and starting within one turn costs no system call, provided that ev_io_set is not
 * used: that would tell libev that the descriptor is a new one.
 */
static void link_watch(struct link *link)
{
    struct ev_loop *loop = task_loop(link->owner);
    int events = (link->readable || link->ended ? 0 : EV_READ) | (link->blocked ? EV_WRITE : 0);
    if (ev_is_active(&link->io) && (link->io.events & (EV_READ | EV_WRITE)) == events)
        return;
    ev_io_stop(loop, &link->io);
    ev_io_modify(&link->io, events);
    if (events)
        ev_io_start(loop, &link->io);
}

static void on_ready(struct ev_loop *loop UNUSED, ev_io *watcher, int events)
{
    struct link *link = CONTAINER_OF(watcher, struct link, io);
    if (events & EV_ERROR)
        link->ended = link->broken = link->failed = true;
    if (events & EV_READ)
        link->readable = true;
    if (events & EV_WRITE)
        link->blocked = false;
    link_watch(link);
    task_schedule(link->owner);
}

void link_open(struct link *link, int fd, struct task *owner, struct socket_count *count)
{
    *link = (struct link){
        .owner = owner, .count = count, .in = BUFFER(QUEUE_MAX), .out = BUFFER(QUEUE_MAX)};
    ev_io_init(&link->io, on_ready, fd, 0);
    for (; count; count = count->whole)
        count->open++;
    link_watch(link);
}

bool link_is_open(const struct link *link)
{
    return link->owner != NULL;
}

void link_move(struct link *to, struct link *from, struct task *owner)
{
    ev_io_stop(task_loop(owner), &from->io);
    *to = *from;
    *from = (struct link){0};
    to->owner = owner;
    if (to->tls)
        to->tls->link = to;
    link_watch(to);
}

static void link_linger(struct link *link, bool reset)
{
    struct linger linger = {.l_onoff = reset};
    if (link->guarded != reset)
        (void)setsockopt(link->io.fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
    link->guarded = reset;
}

void link_guard(struct link *link)
{
    link_linger(link, true);
}

void link_keep_alive(struct link *link)
{
    const int on = 1;
    const int seconds = KEEP_ALIVE_SECONDS;
    (void)setsockopt(link->io.fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    (void)setsockopt(link->io.fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

void link_close(struct link *link, bool reset)
{
    if (!link_is_open(link))
        return;
    link_linger(link, reset);
    ev_io_stop(task_loop(link->owner), &link->io);
    fd_close(&link->io.fd);
    link_tls_free(link->tls);
    buffer_free(&link->in);
    buffer_free(&link->out);
    for (struct socket_count *count = link->count; count; count = count->whole)
        count->open--;
    *link = (struct link){0};
}

size_t link_note_read(struct link *link, ssize_t result)
{
    link->readable = false;
    if (result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR)) {
        link->ended = true;
        link->failed |= result < 0;
    }
    link_watch(link);
    return result > 0 ? (size_t)result : 0;
}

size_t link_note_write(struct link *link, ssize_t result, size_t offered)
{
    if (result < 0 && errno != EAGAIN && errno != EINTR) {
        /* EPIPE is a reset that came after the peer's FIN: all that it sent is still whole. */
        link->failed |= errno != EPIPE;
        /* The peer knows nothing of a failure of ours, so no read would ever end the link. */
        link->ended |= errno == ENOMEM || errno == ENOBUFS;
        link->broken = true;
        return 0;
    }
    size_t written = result > 0 ? (size_t)result : 0;
    if (written < offered)
        link_await_writable(link);
    return written;
}

void link_await_writable(struct link *link)
{
    link->blocked = true;
    link_watch(link);
}

static size_t link_read(struct link *link, char *space, size_t size)
{
    if (link->tls)
        return link_tls_read(link->tls, space, size);
    return link->readable ? link_note_read(link, recv(link->io.fd, space, size, 0)) : 0;
}

bool link_fill(struct link *link, size_t most)
{
    char space[LINK_WINDOW];
    size_t before = buffer_length(&link->in);
    if (link->tls)
        link_tls_begin_reading(link->tls);
    for (size_t got = 1; got && !link->ended && buffer_length(&link->in) < most;) {
        got = link_read(link, space, size_min(sizeof space, most - buffer_length(&link->in)));
        buffer_add(&link->in, (struct text){space, got});
        if (link->in.failed)
            link->ended = link->failed = true;
    }
    link->paused = !link->ended && buffer_length(&link->in) >= most;
    link_watch(link);
    return buffer_length(&link->in) > before;
}

void link_consume(struct link *link, size_t count)
{
    buffer_consume(&link->in, count);
    buffer_release_if_empty(&link->in);
    if (count && link->paused)
        task_schedule(link->owner);
}

size_t link_backlog(const struct link *link)
{
    return buffer_length(&link->out) + (link->tls ? buffer_length(&link->tls->sealed) : 0);
}

static size_t link_write(struct link *link, struct text bytes)
{
    ssize_t result = send(link->io.fd, bytes.data, bytes.length, MSG_NOSIGNAL);
    return link_note_write(link, result, bytes.length);
}

bool link_flush(struct link *link)
{
    struct buffer *queue = link->tls ? &link->tls->sealed : &link->out;
    /* A queue that lost bytes must not be sent: the peer would read on across the gap. */
    if (link->out.failed || queue->failed)
        link->broken = link->failed = link->ended = true;
    while (!link->broken && !link->blocked && link_backlog(link)) {
        if (link->tls)
            link_tls_seal(link->tls);
        if (!link->broken)
            buffer_consume(queue, link_write(link, buffer_text(queue)));
    }
    if (link->broken) {
        buffer_free(&link->out);
        buffer_free(queue);
    }
    buffer_release_if_empty(&link->out);
    buffer_release_if_empty(queue);
    return link_backlog(link) == 0;
}

void link_send(struct link *link, struct text bytes)
{
    if (bytes.length && !link->tls && !link->broken && !link->blocked && !link->out.failed &&
        !link_backlog(link))
        bytes = text_skip(bytes, link_write(link, bytes));
    buffer_add(&link->out, bytes);
    link_flush(link);
}

bool link_finish(struct link *link, bool ragged)
{
    if (link->finished || !link_flush(link))
        return link->finished;
    if (link->tls && !ragged)
        link_tls_notify(link->tls);
    if (!link_flush(link))
        return false;
    (void)shutdown(link->io.fd, SHUT_WR);
    link->finished = true;
    return true;
}
