#include "monitor/log_writer.h"

#include "audit/record.h"
#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* The space above LOG_BEHIND_MAX is for the last records of flows that are already open. */
#define QUEUE_MAX (8 * 1024 * 1024)
/* What one queue adds to a batch. A reader can be slow, so it gets less at a time than a file. */
#define SHARE_OF_FILE (64 * 1024)
#define SHARE_OF_PIPE RECORD_LINE_MAX
#define BATCH_MAX (256 * 1024)
#define BATCHES_PER_RUN 16
#define RETRY_SECONDS 0.2
#define STALL_US 1000000

static bool has_failed(const struct log_writer *writer)
{
    return writer->error && writer->error != EAGAIN;
}

static bool is_stalled(const struct log_writer *writer)
{
    return writer->stalled_since_us && clock_monotonic_us() - writer->stalled_since_us >= STALL_US;
}

static bool has_lines(const struct log_writer *writer)
{
    return buffer_length(&writer->batch) || !list_empty(&writer->ready);
}

const char *log_writer_trouble(const struct log_writer *writer)
{
    if (has_failed(writer))
        return writer->sink.fd < 0 ? "it was deleted" : strerror(writer->error);
    if (is_stalled(writer))
        return "its reader has stalled";
    return writer->behind_count ? "its reader is too slow for a sandbox's records" : NULL;
}

static void wake(struct list *waiters, uint64_t up_to, enum log_progress progress)
{
    LIST_EACH (link, waiters) {
        struct log_wait *wait = CONTAINER_OF(link, struct log_wait, link);
        if (wait->offset > up_to)
            return;
        list_remove(link);
        wait->progress = progress;
        task_schedule(wait->owner);
    }
}

static void queue_update(struct log_queue *queue)
{
    bool behind = buffer_length(&queue->lines) >= LOG_BEHIND_MAX;
    queue->writer->behind_count += (size_t)behind - queue->behind;
    queue->behind = behind;
    buffer_release_if_empty(&queue->lines);
    if (buffer_length(&queue->lines) && !list_linked(&queue->ready_link))
        list_append(&queue->writer->ready, &queue->ready_link);
    if (queue->released && !list_linked(&queue->ready_link) && !list_linked(&queue->batch_link))
        free(queue);
}

/* Takes whole lines, at most once from each queue. Fails for want of memory. */
static bool fill_batch(struct log_writer *writer)
{
    size_t share = writer->sink.kind == SINK_FILE ? SHARE_OF_FILE : SHARE_OF_PIPE;
    while (!list_empty(&writer->ready) && buffer_room(&writer->batch) >= share) {
        struct log_queue *queue = CONTAINER_OF(writer->ready.next, struct log_queue, ready_link);
        if (list_linked(&queue->batch_link))
            break;
        struct text lines = text_head(buffer_text(&queue->lines), share);
        lines.length = (size_t)((char *)memrchr(lines.data, '\n', lines.length) - lines.data) + 1;
        buffer_add(&writer->batch, lines);
        if (writer->batch.failed) {
            buffer_truncate(&writer->batch, buffer_length(&writer->batch));
            return buffer_length(&writer->batch) > 0;
        }
        buffer_consume(&queue->lines, lines.length);
        queue->taken += lines.length;
        list_remove(&queue->ready_link);
        list_append(&writer->in_batch, &queue->batch_link);
        queue_update(queue);
    }
    return true;
}

/* Returns an error number, or 0 once the whole batch is in the log. */
static int write_batch(struct log_writer *writer)
{
    if (!buffer_length(&writer->batch) && !fill_batch(writer))
        return ENOMEM;
    size_t before = buffer_length(&writer->batch);
    int error = writer->sink.fd < 0 ? EBADF : sink_write(&writer->sink, &writer->batch);
    if (!error || !writer->stalled_since_us || buffer_length(&writer->batch) < before)
        writer->stalled_since_us = error ? clock_monotonic_us() : 0;
    for (struct list *link; !error && (link = list_pop(&writer->in_batch));) {
        struct log_queue *queue = CONTAINER_OF(link, struct log_queue, batch_link);
        queue->written = queue->taken;
        wake(&queue->waiters, queue->written, LOG_DONE);
        queue_update(queue);
    }
    return error;
}

static void fail_waiters(struct log_writer *writer)
{
    LIST_EACH (link, &writer->ready)
        wake(&CONTAINER_OF(link, struct log_queue, ready_link)->waiters, UINT64_MAX, LOG_FAILED);
    LIST_EACH (link, &writer->in_batch)
        wake(&CONTAINER_OF(link, struct log_queue, batch_link)->waiters, UINT64_MAX, LOG_FAILED);
}

static void write_lines(struct log_writer *writer)
{
    struct ev_loop *loop = writer->scheduler->loop;
    writer->may_retry = false;
    writer->error = 0;
    for (int i = 0; i < BATCHES_PER_RUN && !writer->error && has_lines(writer); i++)
        writer->error = write_batch(writer);
    if (has_failed(writer))
        fail_waiters(writer);
    ev_io_stop(loop, &writer->writable);
    if (writer->error == EAGAIN)
        ev_io_start(loop, &writer->writable);
    /* With lines left and no error, the timer only keeps the loop from sleeping. */
    writer->retry.repeat = writer->error ? RETRY_SECONDS : has_lines(writer) ? 1e-6 : 0;
    ev_timer_again(loop, &writer->retry);
}

void log_writer_run(struct log_writer *writer)
{
    if (writer->may_retry || (!writer->error && has_lines(writer)))
        write_lines(writer);
    wake(&writer->after_attempt, UINT64_MAX, LOG_DONE);
    if (!has_lines(writer) || has_failed(writer))
        wake(&writer->after_all, UINT64_MAX, has_lines(writer) ? LOG_FAILED : LOG_DONE);
}

void log_writer_finish(struct log_writer *writer)
{
    uint64_t until_us = clock_monotonic_us() + STALL_US;
    write_lines(writer);
    while (has_lines(writer) && !has_failed(writer) && !is_stalled(writer) &&
           (!writer->error || clock_monotonic_us() < until_us)) {
        (void)poll(&(struct pollfd){.fd = writer->sink.fd, .events = POLLOUT}, 1, 50);
        write_lines(writer);
    }
}

static void on_writable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    CONTAINER_OF(watcher, struct log_writer, writable)->may_retry = true;
}

static void on_retry(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    CONTAINER_OF(timer, struct log_writer, retry)->may_retry = true;
}

void log_writer_init(struct log_writer *writer, struct scheduler *scheduler)
{
    *writer =
        (struct log_writer){.scheduler = scheduler, .sink.fd = -1, .batch = BUFFER(BATCH_MAX)};
    list_init(&writer->ready);
    list_init(&writer->in_batch);
    list_init(&writer->after_attempt);
    list_init(&writer->after_all);
    ev_init(&writer->writable, on_writable);
    ev_init(&writer->retry, on_retry);
}

void log_writer_open(struct log_writer *writer, int fd, bool torn)
{
    ev_io_stop(writer->scheduler->loop, &writer->writable);
    fd_close(&writer->sink.fd);
    writer->sink = sink_over(fd);
    writer->sink.torn = torn;
    writer->may_retry = true;
    ev_io_set(&writer->writable, fd, EV_WRITE);
}

void log_writer_close(struct log_writer *writer)
{
    LIST_EACH (link, &writer->in_batch)
        list_append(&writer->ready, &CONTAINER_OF(link, struct log_queue, batch_link)->ready_link);
    LIST_EACH (link, &writer->ready) {
        struct log_queue *queue = CONTAINER_OF(link, struct log_queue, ready_link);
        buffer_free(&queue->lines);
        free(queue);
    }
    ev_io_stop(writer->scheduler->loop, &writer->writable);
    ev_timer_stop(writer->scheduler->loop, &writer->retry);
    fd_close(&writer->sink.fd);
    buffer_free(&writer->batch);
}

struct log_queue *log_queue_new(struct log_writer *writer)
{
    struct log_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    *queue = (struct log_queue){.writer = writer, .lines = BUFFER(QUEUE_MAX)};
    list_init(&queue->waiters);
    return queue;
}

void log_queue_release(struct log_queue *queue)
{
    if (!queue)
        return;
    wake(&queue->waiters, UINT64_MAX, LOG_FAILED);
    queue->released = true;
    queue_update(queue);
}

void log_queue_commit(struct log_queue *queue)
{
    queue_update(queue);
}

bool log_queue_is_open(const struct log_queue *queue)
{
    return queue->writer->sink.fd >= 0 && !has_failed(queue->writer) && !queue->behind;
}

static void wait_on(struct log_wait *wait, struct list *waiters, uint64_t offset,
                    struct task *owner)
{
    log_wait_cancel(wait);
    *wait = (struct log_wait){.owner = owner, .offset = offset, .progress = LOG_PENDING};
    list_append(waiters, &wait->link);
}

void log_await_written(struct log_wait *wait, struct log_queue *queue, struct task *owner)
{
    wait_on(wait, &queue->waiters, queue->taken + buffer_length(&queue->lines), owner);
    wake(&queue->waiters, queue->written, LOG_DONE);
    if (has_failed(queue->writer))
        wake(&queue->waiters, UINT64_MAX, LOG_FAILED);
}

void log_await_attempt(struct log_wait *wait, struct log_writer *writer, struct task *owner)
{
    wait_on(wait, &writer->after_attempt, 0, owner);
}

void log_await_all(struct log_wait *wait, struct log_writer *writer, struct task *owner)
{
    wait_on(wait, &writer->after_all, 0, owner);
}

void log_wait_cancel(struct log_wait *wait)
{
    list_remove(&wait->link);
}
