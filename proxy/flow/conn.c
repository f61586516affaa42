#include "proxy/flow/conn.h"

#include "proxy/flow/conn_tls.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

/* Owners stop at a window; this is for the head or frames that they add on top. */
#define QUEUE_MAX (32 * CONN_WINDOW)
#define KEEP_ALIVE_SECONDS 30

#define BATCH_AFTER_BYTES (1024 * 1024)
#define BATCH_SECONDS 0.001
/* With less than two TLS records in each period, the timer saves no wake-up. */
#define BATCH_BYTES_LEAST (32 * 1024)

/*
 * Stopping and starting within one turn costs no system call, provided that ev_io_set is not
 * used: that would tell libev that the descriptor is a new one.
 */
static void conn_watch(struct conn *conn)
{
    struct ev_loop *loop = task_loop(conn->owner);
    int events = (conn->readable || conn->ended ? 0 : EV_READ) | (conn->blocked ? EV_WRITE : 0);
    if (ev_is_active(&conn->io) && (conn->io.events & (EV_READ | EV_WRITE)) == events)
        return;
    ev_io_stop(loop, &conn->io);
    ev_io_modify(&conn->io, events);
    if (events && conn->io.fd >= 0)
        ev_io_start(loop, &conn->io);
}

static void on_ready(struct ev_loop *loop UNUSED, ev_io *watcher, int events)
{
    struct conn *conn = CONTAINER_OF(watcher, struct conn, io);
    if (events & EV_ERROR)
        conn->ended = conn->broken = conn->failed = true;
    if (events & EV_READ)
        conn->readable = true;
    if (events & EV_WRITE)
        conn->blocked = false;
    conn_watch(conn);
    task_schedule(conn->owner);
}

static void set_low_water(const struct conn *conn, int bytes)
{
    (void)setsockopt(conn->io.fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

static void end_batching(struct conn *conn)
{
    conn->batch_bytes = 0;
    if (!conn->is_batching)
        return;
    conn->is_batching = false;
    ev_timer_stop(task_loop(conn->owner), &conn->batch);
    set_low_water(conn, 1);
}

static void on_batch_due(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, batch);
    ev_timer_stop(loop, timer);
    if (conn->readable)
        return; /* the owner has no room yet, and its next read restarts the timer */
    if (conn->batch_bytes < BATCH_BYTES_LEAST) {
        end_batching(conn);
        return;
    }
    conn->batch_bytes = 0;
    on_ready(loop, &conn->io, EV_READ);
}

void conn_batch_reads(struct conn *conn, size_t count)
{
    conn->batch_bytes = (uint32_t)size_min(conn->batch_bytes + count, BATCH_AFTER_BYTES);
    if (conn->is_batching || conn->batch_bytes < BATCH_AFTER_BYTES)
        return;
    conn->is_batching = true;
    set_low_water(conn, (int)CONN_BATCH);
    ev_timer_again(task_loop(conn->owner), &conn->batch);
}

void conn_open(struct conn *conn, int fd, struct task *owner, struct conn_set *set)
{
    *conn = (struct conn){
        .owner = owner, .set = set, .in = BUFFER(QUEUE_MAX), .out = BUFFER(QUEUE_MAX)};
    ev_timer_init(&conn->batch, on_batch_due, 0, BATCH_SECONDS);
    list_append(&set->all, &conn->link);
    conn_set_socket(conn, fd);
}

void conn_set_socket(struct conn *conn, int fd)
{
    ev_io_init(&conn->io, on_ready, fd, 0);
    conn->held = fd < 0;
    conn_watch(conn);
}

void conn_fail(struct conn *conn)
{
    conn->ended = conn->broken = conn->failed = true;
    task_schedule(conn->owner);
}

static void note_stall(const struct conn *conn)
{
    if (!ev_is_active(conn->set->on_stall))
        ev_timer_again(task_loop(conn->owner), conn->set->on_stall);
}

bool conn_is_open(const struct conn *conn)
{
    return conn->owner != NULL;
}

void conn_keep_alive(struct conn *conn)
{
    const int on = 1;
    const int seconds = KEEP_ALIVE_SECONDS;
    (void)setsockopt(conn->io.fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    (void)setsockopt(conn->io.fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

void conn_close(struct conn *conn, bool reset)
{
    if (!conn_is_open(conn))
        return;
    const struct linger clean = {0};
    if (!reset && conn->io.fd >= 0)
        (void)setsockopt(conn->io.fd, SOL_SOCKET, SO_LINGER, &clean, sizeof clean);
    ev_io_stop(task_loop(conn->owner), &conn->io);
    ev_timer_stop(task_loop(conn->owner), &conn->batch);
    fd_close(&conn->io.fd);
    conn_tls_free(conn->tls);
    buffer_free(&conn->in);
    buffer_free(&conn->out);
    list_remove(&conn->link);
    *conn = (struct conn){0};
}

size_t conn_note_read(struct conn *conn, ssize_t result)
{
    conn->readable = false;
    if (result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR)) {
        conn->ended = true;
        conn->failed |= result < 0;
    }
    if (conn->is_batching)
        ev_timer_again(task_loop(conn->owner), &conn->batch);
    conn_watch(conn);
    return result > 0 ? (size_t)result : 0;
}

size_t conn_note_write(struct conn *conn, ssize_t result, size_t offered)
{
    if (result < 0 && errno != EAGAIN && errno != EINTR) {
        /* EPIPE is a reset that came after the peer's FIN: all that it sent is still whole. */
        conn->failed |= errno != EPIPE;
        /* The peer knows nothing of a failure of ours, so no read would ever end the connection. */
        conn->ended |= errno == ENOMEM || errno == ENOBUFS;
        conn->broken = true;
        return 0;
    }
    size_t written = result > 0 ? (size_t)result : 0;
    end_batching(conn);
    if (written < offered) {
        conn->blocked = true;
        conn_watch(conn);
        note_stall(conn);
    }
    return written;
}

static size_t conn_read(struct conn *conn, char *space, size_t size)
{
    if (conn->tls)
        return conn_tls_read(conn->tls, space, size);
    return conn_note_read(conn, recv(conn->io.fd, space, size, 0));
}

static bool conn_has_input(const struct conn *conn)
{
    return !conn->ended && (conn->readable || (conn->tls && conn_tls_has_input(conn->tls)));
}

/* A small message gets a buffer of its own size. Bulk is read in place, which saves a copy. */
static size_t fill_once(struct conn *conn, size_t size)
{
    char small[CONN_WINDOW];
    size = conn->is_bulk ? size : size_min(size, sizeof small);
    char *space = conn->is_bulk ? buffer_reserve(&conn->in, size) : small;
    size_t got = space ? conn_read(conn, space, size) : 0;
    if (space == small)
        buffer_add(&conn->in, (struct text){small, got});
    else if (space)
        buffer_commit(&conn->in, got);
    if (conn->in.failed)
        conn->ended = conn->failed = true;
    return got;
}

bool conn_fill(struct conn *conn, size_t most)
{
    size_t before = buffer_length(&conn->in);
    bool has_input = conn_has_input(conn);
    if (has_input && conn->tls)
        conn_tls_begin_reading(conn->tls, most > CONN_WINDOW ? most : CONN_WINDOW);
    while (has_input && buffer_length(&conn->in) < most)
        has_input = fill_once(conn, most - buffer_length(&conn->in)) && conn_has_input(conn);
    if (buffer_length(&conn->in) > before)
        conn->is_bulk = buffer_length(&conn->in) - before >= CONN_BULK_LEAST;
    buffer_release_if_empty(&conn->in);
    conn->paused = !conn->ended && buffer_length(&conn->in) >= most;
    if (conn->paused)
        note_stall(conn);
    conn_watch(conn);
    return buffer_length(&conn->in) > before;
}

void conn_consume(struct conn *conn, size_t count)
{
    buffer_consume(&conn->in, count);
    buffer_release_if_empty(&conn->in);
    if (count && conn->paused)
        task_schedule(conn->owner);
}

void conn_move_input(struct conn *conn, struct buffer *buffer)
{
    buffer_move(buffer, &conn->in);
    if (conn->paused)
        task_schedule(conn->owner);
}

size_t conn_backlog(const struct conn *conn)
{
    return buffer_length(&conn->out) + (conn->tls ? buffer_length(&conn->tls->ciphertext) : 0);
}

static size_t conn_write(struct conn *conn, struct text bytes)
{
    ssize_t result = send(conn->io.fd, bytes.data, bytes.length, MSG_NOSIGNAL);
    return conn_note_write(conn, result, bytes.length);
}

bool conn_flush(struct conn *conn)
{
    struct buffer *queue = conn->tls ? &conn->tls->ciphertext : &conn->out;
    /* A queue that lost bytes must not be sent: the peer would read on across the gap. */
    if (conn->out.failed || queue->failed)
        conn->broken = conn->failed = conn->ended = true;
    while (!conn->broken && !conn->blocked && !conn->held && conn_backlog(conn)) {
        if (conn->tls)
            conn_tls_encrypt(conn->tls);
        if (!conn->broken)
            buffer_consume(queue, conn_write(conn, buffer_text(queue)));
    }
    if (conn->broken) {
        buffer_free(&conn->out);
        buffer_free(queue);
    }
    buffer_release_if_empty(&conn->out);
    buffer_release_if_empty(queue);
    return conn_backlog(conn) == 0;
}

void conn_send(struct conn *conn, struct text bytes)
{
    if (bytes.length && !conn->tls && !conn->broken && !conn->blocked && !conn->held &&
        !conn->out.failed && !conn_backlog(conn))
        bytes = text_skip(bytes, conn_write(conn, bytes));
    buffer_add(&conn->out, bytes);
    conn_flush(conn);
}

bool conn_finish(struct conn *conn, bool truncated)
{
    if (conn->finished || conn->held || !conn_flush(conn))
        return conn->finished;
    if (conn->tls && !truncated)
        conn_tls_notify(conn->tls);
    if (!conn_flush(conn))
        return false;
    (void)shutdown(conn->io.fd, SHUT_WR);
    conn->finished = true;
    return true;
}
