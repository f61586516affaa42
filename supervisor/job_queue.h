/*
 * Work that may wait for a disk or take long, which the event loop must never do.
 *
 * Each queue runs its jobs in order on a thread of its own. The loop is paused while a job runs,
 * so a job may use all of the supervisor's state, as any callback may. Inside a BLOCKING_SCOPE the
 * loop and the other queues continue. Code in that scope may only use data that is private to the
 * job, or that is immutable and retained by it. After the scope, anything else may have changed.
 */
#pragma once

#include "base/list.h"
#include "supervisor/waitgroup.h"

#include <ev.h>
#include <pthread.h>
#include <semaphore.h>

#define JOB_STALL_SECONDS 1

struct job;
/* May free the job, or add it to a queue again. A failure fails the job's waiters. */
typedef bool job_function(struct job *job, struct error *error);

/* A zeroed job is on no queue. */
struct job {
    struct list link;
    job_function *run;
    struct list waiters;
};

struct job_queue {
    struct ev_loop *loop;
    struct list jobs;
    unsigned count; /* including the job that is running */
    ev_timer start, stall;

    /* The job that is running. */
    struct job *job;
    struct list waiters;
    bool running, succeeded;
    struct error error;

    pthread_t thread;
    ev_io blocking_ended; /* an eventfd; active if the thread exists */
    sem_t thread_turn, loop_turn;
};

/* The first job starts the thread. If no thread can be made, jobs run on the loop. */
void job_queue_init(struct job_queue *queue, struct ev_loop *loop);
/* Turns the loop until the queue is empty, and ends its thread. Accepts a zeroed queue. */
void job_queue_close(struct job_queue *queue);

/* The job starts in a later turn of the loop. Does nothing if it is already waiting to start. */
void job_queue_add(struct job_queue *queue, struct job *job, job_function *run);
/* The same, but a job that is already waiting moves to the end of the queue. */
void job_queue_move_last(struct job_queue *queue, struct job *job, job_function *run);
/*
 * Holds `waitgroup`, which may be NULL, until a job that was just added has run. If `if_stalled` is
 * not NULL and the queue is blocked for JOB_STALL_SECONDS, it fails with that message instead.
 */
void job_await(struct job *job, struct waitgroup *waitgroup, const char *if_stalled);

/* Lasts until the end of the enclosing block. Has no effect outside a job, as during start-up. */
#define BLOCKING_SCOPE CLEANUP(blocking_end) struct job_queue *blocked UNUSED = blocking_begin()
struct job_queue *blocking_begin(void);
void blocking_end(struct job_queue *const *queue);
/* Lets the loop take a turn between two parts of a long job. */
void job_yield(void);
