#include "supervisor/logbook.h"

#include "audit/record.h"
#include "audit/sink.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/safe_open.h"
#include "supervisor/job_queue.h"
#include "supervisor/write_timeout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RETRY_SECONDS 0.02

struct logbook {
    struct ev_loop *loop;
    const char *path;
    struct sink sink;
    struct buffer queue;
    int fault;
    ev_timer retry;
    struct list waiters;
};

struct waiter {
    struct list link;
    struct waitgroup *job;
    uint64_t deadline_us;
};

/* After a power cut or a full disk, the last line may lack its end. */
static bool ends_torn(const char *path, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return false;
    CLEANUP(fd_close) int reader = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char last;
    return pread(reader, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

static bool open_sink(const char *path, int flags, struct sink *sink, struct error *error)
{
    BLOCKING_SCOPE;
    int fd = path ? safe_open(path, O_WRONLY | O_APPEND | O_CREAT | flags, 0600, error)
                  : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    if (fd < 0 && !path)
        error_system(error, "stdout");
    if (fd < 0) {
        error_prefix(error, "cannot open the log");
        return error_remedy(error, "choose another place with --log FILE");
    }
    *sink = sink_over(fd);
    sink->torn = path && ends_torn(path, fd);
    /* Several processes write, and the shell's `>` does not append. */
    if (path || sink->kind != SINK_FILE || fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_APPEND) == 0)
        return true;
    fd_close(&fd);
    return error_system(error, "cannot append to stdout");
}

static void describe_fault(const struct logbook *logbook, struct error *error)
{
    error_set(error, "cannot write the log %s: %s", logbook->path ? logbook->path : "on stdout",
              logbook->fault == EAGAIN ? "its reader has stalled" : strerror(logbook->fault));
    error_remedy(error, "mend that, or choose another place with --log FILE");
}

static void logbook_flush(struct logbook *logbook)
{
    CLEANUP(write_timeout_end) struct write_timeout guard UNUSED = write_timeout_begin();
    logbook->fault = sink_write(&logbook->sink, &logbook->queue);
    buffer_release_if_empty(&logbook->queue);
    if (logbook->fault && !ev_is_active(&logbook->retry))
        ev_timer_again(logbook->loop, &logbook->retry);
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct logbook *logbook = CONTAINER_OF(timer, struct logbook, retry);
    ev_timer_stop(loop, timer);
    logbook_flush(logbook);
    for (struct list *link; (link = list_pop(&logbook->waiters));) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        if (logbook->fault == EAGAIN && clock_monotonic_us() < waiter->deadline_us) {
            list_prepend(&logbook->waiters, link);
            return;
        }
        if (logbook->fault) {
            struct error error;
            describe_fault(logbook, &error);
            waitgroup_fail(waiter->job, &error);
        }

        waitgroup_done(waiter->job);
        free(waiter);
    }
}

struct logbook *logbook_open(struct ev_loop *loop, const char *path, struct error *error)
{
    struct logbook *logbook = malloc(sizeof *logbook);
    if (!logbook) {
        error_memory(error);
        return NULL;
    }
    *logbook = (struct logbook){.loop = loop, .path = path, .queue = BUFFER(LOGBOOK_QUEUE_MAX)};
    if (!open_sink(path, 0, &logbook->sink, error)) {
        free(logbook);
        return NULL;
    }

    list_init(&logbook->waiters);
    ev_timer_init(&logbook->retry, on_retry, 0, RETRY_SECONDS);
    return logbook;
}

void logbook_close(struct logbook *logbook)
{
    if (!logbook)
        return;
    INVARIANT(list_empty(&logbook->waiters));
    ev_timer_stop(logbook->loop, &logbook->retry);
    fd_close(&logbook->sink.fd);
    buffer_free(&logbook->queue);

    free(logbook);
}

enum logbook_place logbook_place(const struct logbook *logbook)
{
    BLOCKING_SCOPE;
    struct stat opened, named;
    if (!logbook_is_file(logbook) || fstat(logbook->sink.fd, &opened) != 0 ||
        (stat(logbook->path, &named) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino))
        return LOGBOOK_IN_PLACE;
    return opened.st_nlink ? LOGBOOK_RENAMED : LOGBOOK_DELETED;
}

bool logbook_reopen(struct logbook *logbook, bool only_file, struct error *error)
{
    struct sink sink = {.fd = -1};
    if (!logbook->path)
        return true;
    if (!open_sink(logbook->path, O_NONBLOCK | (only_file ? O_NOFOLLOW : 0), &sink, error))
        return false;
    if (only_file && sink.kind != SINK_FILE) {
        fd_close(&sink.fd);
        return error_set(error, "%s is not a regular file; remove it", logbook->path);
    }
    int former = logbook->sink.fd;
    logbook->sink = sink;
    BLOCKING_SCOPE; /* closing a deleted file frees its blocks */
    fd_close(&former);
    return true;
}

bool logbook_refuse_writes(struct logbook *logbook)
{
    CLEANUP(fd_close) int read_only = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return dup3(read_only, logbook->sink.fd, O_CLOEXEC) >= 0;
}

int logbook_fd(const struct logbook *logbook)
{
    return logbook->sink.fd;
}

bool logbook_is_file(const struct logbook *logbook)
{
    return logbook->path && logbook->sink.kind == SINK_FILE;
}

bool logbook_write(struct logbook *logbook, struct text identity, uint64_t seq, const char *event,
                   const json_t *fields, struct error *error)
{
    struct record record = record_begin(&logbook->queue, identity, seq, event);
    record_fields(&record, fields);
    bool queued = record_end(&record);
    logbook_flush(logbook);
    if (queued)
        return true;
    if (!logbook->fault)
        return error_memory(error);
    describe_fault(logbook, error);
    return false;
}

void logbook_await(struct logbook *logbook, struct waitgroup *job)
{
    if (!logbook->fault)
        return;
    struct waiter *waiter = logbook->fault == EAGAIN ? malloc(sizeof *waiter) : NULL;
    if (!waiter) {
        struct error error;
        describe_fault(logbook, &error);
        waitgroup_fail(job, &error);
        return;
    }
    *waiter = (struct waiter){
        .job = waitgroup_add(job),
        .deadline_us = clock_monotonic_us() + LOGBOOK_WAIT_SECONDS * UINT64_C(1000000),
    };
    list_append(&logbook->waiters, &waiter->link);
}

int logbook_fault(const struct logbook *logbook)
{
    return logbook->fault;
}
