/*
 * Keeps one worker going, across the processes that it lives in. The supervisor's state is the
 * truth: a process that will not follow it, falls silent or talks nonsense is killed, which closes
 * all its flows, and its successor is told everything anew. So a job that ends `interrupted` has
 * still taken effect.
 */
#pragma once

#include "ipc/channel.h"
#include "supervisor/job_queue.h"
#include "supervisor/workers/process.h"

#define WORKER_SILENCE_SECONDS 5
#define WORKER_RESTART_SECONDS_MAX 5

struct keeper;

struct keeper_handlers {
    /* A new process has replaced one that ended, and knows nothing. */
    void (*restarted)(void *owner, struct keeper *keeper);
    /* The process is gone. Comes before the jobs that waited for it are released. */
    void (*ended)(void *owner, struct keeper *keeper, const char *why);
    /* Anything but `done`, and a `log-state` that changes nothing. Untrusted. */
    void (*message)(void *owner, struct keeper *keeper, const struct channel_message *message);
};

enum answer {
    ANSWER_NONE,
    ANSWER_OBEY,       /* soon, and no error, or the process is killed */
    ANSWER_SOON,       /* soon, or the process is killed; an error fails the job */
    ANSWER_EVENTUALLY, /* an error fails the job */
};

struct order {
    json_t *body; /* taken; NULL is a failure */
    const int *fds;
    size_t fd_count;
    enum answer answer;
    size_t policy_bytes;   /* to be parsed, which earns it more time */
    struct waitgroup *job; /* held until the answer; may be NULL */
};

/* Takes over `process`, also when it fails for want of memory. */
MUST_USE struct keeper *keeper_new(struct ev_loop *loop, struct worker_process *process,
                                   const struct keeper_handlers *handlers, void *owner);
/* Tells the process to finish and does not wait. Outstanding jobs end `interrupted`. */
void keeper_dismiss(struct keeper *keeper);
/* Dismisses it, and waits a bounded time for the process. */
void keeper_free(struct keeper *keeper);

void keeper_send(struct keeper *keeper, struct order order);
/* Holds `job` until all that was sent before has been handled. */
void keeper_sync(struct keeper *keeper, struct waitgroup *job);
/* Halts its traffic until the loop is idle and `changes` has run. False if it was not told at once.
 */
MUST_USE bool keeper_hold(struct keeper *keeper, struct job_queue *changes);
void keeper_kill(struct keeper *keeper, const char *why);

struct keeper_status {
    pid_t pid; /* 0 between processes */
    uint64_t restarts;
    size_t backlog;
    bool log_blocked;
};

struct keeper_status keeper_status(const struct keeper *keeper);
