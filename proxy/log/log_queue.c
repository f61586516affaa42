#include "proxy/log/log_queue.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>

/* Past the first, nothing new is allowed. The rest is room for the ends of flows already open. */
#define BEHIND_MAX (1024 * 1024)
#define LINES_MAX (32 * 1024 * 1024)
#define BATCH_BYTES (32 * 1024)
#define BATCH_SECONDS 0.01
#define RETRY_SECONDS 0.2
#define STALL_US 1000000

static bool journal_has_failed(const struct journal *journal)
{
    return journal->error && journal->error != EAGAIN;
}

bool journal_is_open(const struct journal *journal)
{
    return journal->sink.fd >= 0 && !journal_has_failed(journal) &&
           buffer_length(&journal->lines) < BEHIND_MAX;
}

static bool journal_is_stalled(const struct journal *journal)
{
    return journal->stalled_us && clock_monotonic_us() - journal->stalled_us >= STALL_US;
}

static void journal_tell(struct journal *journal)
{
    bool brief = journal->error == EAGAIN && !journal_is_stalled(journal);
    if (brief || journal->error == journal->told)
        return;
    journal->told = journal->error;
    journal->changed(journal, journal->error);
}

static void journal_write(struct journal *journal)
{
    size_t before = buffer_length(&journal->lines);
    journal->error = journal->sink.fd < 0 ? EBADF : sink_write(&journal->sink, &journal->lines);
    size_t written = before - buffer_length(&journal->lines);
    journal->written += written;
    journal->urgent = false;
    if (written || !journal->stalled_us || !journal->error)
        journal->stalled_us = journal->error ? clock_monotonic_us() : 0;
    ev_io_stop(journal->loop, &journal->writable);
    if (journal->error == EAGAIN)
        ev_io_start(journal->loop, &journal->writable);
    journal->later.repeat = journal->error ? RETRY_SECONDS : 0;
    ev_timer_again(journal->loop, &journal->later);
    if (journal->lines.capacity > 4 * BATCH_BYTES)
        buffer_release_if_empty(&journal->lines);
    LIST_EACH (link, &journal->waiting)
        task_schedule(CONTAINER_OF(link, struct task, link));
    journal_tell(journal);
}

static void on_writable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    journal_write(CONTAINER_OF(watcher, struct journal, writable));
}

static void on_later(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    journal_write(CONTAINER_OF(timer, struct journal, later));
}

void journal_init(struct journal *journal, struct ev_loop *loop,
                  void (*changed)(struct journal *, int))
{
    *journal = (struct journal){
        .loop = loop, .sink.fd = -1, .lines = BUFFER(LINES_MAX), .changed = changed};
    list_init(&journal->waiting);
    ev_init(&journal->writable, on_writable);
    ev_init(&journal->later, on_later);
}

void journal_open(struct journal *journal, int fd)
{
    ev_io_stop(journal->loop, &journal->writable);
    fd_close(&journal->sink.fd);
    journal->sink = sink_over(fd);
    ev_io_set(&journal->writable, fd, EV_WRITE);
    journal_write(journal);
}

void journal_close(struct journal *journal)
{
    ev_io_stop(journal->loop, &journal->writable);
    ev_timer_stop(journal->loop, &journal->later);
    fd_close(&journal->sink.fd);
    buffer_free(&journal->lines);
}

uint64_t journal_mark(const struct journal *journal)
{
    return journal->written + buffer_length(&journal->lines);
}

enum journal_progress journal_await(struct journal *journal, uint64_t mark, struct task *task)
{
    if (journal->written >= mark)
        return JOURNAL_WRITTEN;
    if (journal_has_failed(journal))
        return JOURNAL_FAILED;
    journal->urgent = true;
    list_append(&journal->waiting, &task->link);
    return JOURNAL_PENDING;
}

void journal_round(struct journal *journal)
{
    size_t length = buffer_length(&journal->lines);
    if (length == 0 || journal->error)
        return;
    if (journal->urgent || length >= BATCH_BYTES) {
        journal_write(journal);
    } else if (!ev_is_active(&journal->later)) {
        journal->later.repeat = BATCH_SECONDS;
        ev_timer_again(journal->loop, &journal->later);
    }
}

void journal_settle(struct journal *journal)
{
    uint64_t began = clock_monotonic_us();
    journal_write(journal);
    while (journal->error == EAGAIN && !journal_is_stalled(journal) &&
           clock_monotonic_us() - began < STALL_US) {
        (void)poll(&(struct pollfd){.fd = journal->sink.fd, .events = POLLOUT}, 1, 50);
        journal_write(journal);
    }
}
