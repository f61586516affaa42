/*
 * Writes the log. Each sandbox has a queue of lines, and the writer takes from the queues in turn,
 * so behind a slow reader a sandbox waits for its own records and not for its neighbours'.
 */
#pragma once

#include "audit/sink.h"
#include "base/task.h"

/* With this much unwritten, a sandbox is allowed nothing new. */
#define LOG_BEHIND_MAX (1024 * 1024)

struct log_writer {
    struct scheduler *scheduler;
    struct sink sink;
    struct list ready;    /* queues that have lines */
    struct buffer batch;  /* lines taken from the queues */
    struct list in_batch; /* those queues */
    struct list after_attempt, after_all;
    size_t behind_count; /* queues past LOG_BEHIND_MAX */
    int error;           /* of the last write */
    uint64_t stalled_since_us;
    bool may_retry;
    ev_io writable;
    ev_timer retry;
};

struct log_queue {
    struct log_writer *writer;
    struct buffer lines; /* append whole lines, then call log_queue_commit */
    struct list ready_link, batch_link, waiters;
    uint64_t taken, written; /* bytes so far: into a batch, and into the log */
    bool behind, released;
};

/* Zeroed, it waits for nothing. `owner` is scheduled when `progress` leaves LOG_PENDING. */
struct log_wait {
    struct list link;
    struct task *owner;
    uint64_t offset;
    enum log_progress {
        LOG_FAILED,
        LOG_PENDING,
        LOG_DONE,
    } progress;
};

void log_writer_init(struct log_writer *writer, struct scheduler *scheduler);
/* Owns `fd`, which is -1 for none. Lines that the previous log has not taken go to this one. */
void log_writer_open(struct log_writer *writer, int fd, bool torn);
void log_writer_close(struct log_writer *writer);
/* Call after every round of tasks. May block, if the log is a file. */
void log_writer_run(struct log_writer *writer);
/* Writes all that is left, and gives a reader that has only just stalled a second to catch up. */
void log_writer_finish(struct log_writer *writer);
/* Why some sandbox is being refused or held up for the log's sake, or NULL. */
const char *log_writer_trouble(const struct log_writer *writer);

MUST_USE struct log_queue *log_queue_new(struct log_writer *writer);
/* Its lines are still written. Takes NULL. */
void log_queue_release(struct log_queue *queue);
void log_queue_commit(struct log_queue *queue);
/* False while the log cannot be written, or this queue is behind. */
bool log_queue_is_open(const struct log_queue *queue);

/* Until the log has every line that the queue has had so far. */
void log_await_written(struct log_wait *wait, struct log_queue *queue, struct task *owner);
/* Until the writer has next run, whatever came of it. Never fails. */
void log_await_attempt(struct log_wait *wait, struct log_writer *writer, struct task *owner);
/* Until every queue is empty. */
void log_await_all(struct log_wait *wait, struct log_writer *writer, struct task *owner);
void log_wait_cancel(struct log_wait *wait);
