#include "supervisor/job_queue.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct job_waiter {
    struct list link;
    struct waitgroup *waitgroup;
    const char *if_stalled;
};

/* The queue whose job this thread is running, while the loop is paused for it. */
static _Thread_local struct job_queue *current;

static void wait_for_turn(sem_t *turn)
{
    while (sem_wait(turn) != 0)
        INVARIANT(errno == EINTR);
}

struct job_queue *blocking_begin(void)
{
    struct job_queue *queue = current;
    current = NULL;
    if (queue)
        sem_post(&queue->loop_turn);
    return queue;
}

void blocking_end(struct job_queue *const *queue)
{
    if (!*queue)
        return;
    int number = errno;
    INVARIANT(eventfd_write((*queue)->blocking_ended.fd, 1) == 0);
    wait_for_turn(&(*queue)->thread_turn);
    current = *queue;
    errno = number;
}

void job_yield(void)
{
    BLOCKING_SCOPE;
}

static void run_job(struct job_queue *queue)
{
    queue->succeeded = queue->job->run(queue->job, &queue->error);
    queue->running = false;
}

static void *thread_main(void *argument)
{
    struct job_queue *queue = current = argument;
    for (wait_for_turn(&queue->thread_turn); queue->running; wait_for_turn(&queue->thread_turn)) {
        run_job(queue);
        sem_post(&queue->loop_turn);
    }
    return NULL;
}

/* Call it with all signals blocked, so that the thread never receives one. */
static bool thread_start(struct job_queue *queue)
{
    if (queue->blocking_ended.fd < 0 ||
        pthread_create(&queue->thread, NULL, thread_main, queue) != 0)
        return false;
    ev_io_start(queue->loop, &queue->blocking_ended);
    return true;
}

/* `error` is NULL for success. */
static void release_waiters(struct list *waiters, const struct error *error)
{
    for (struct list *link; (link = list_pop(waiters));) {
        struct job_waiter *waiter = CONTAINER_OF(link, struct job_waiter, link);
        if (error)
            waitgroup_fail(waiter->waitgroup, error);
        waitgroup_done(waiter->waitgroup);
        free(waiter);
    }
}

/* Pauses the loop until the job ends or enters a BLOCKING_SCOPE. */
static void continue_job(struct job_queue *queue)
{
    /* Also lets the SIGALRM of write_timeout.h reach the thread that asked for it. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool threaded = ev_is_active(&queue->blocking_ended) || thread_start(queue);
    if (threaded) {
        sem_post(&queue->thread_turn);
        wait_for_turn(&queue->loop_turn);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!threaded)
        run_job(queue);

    if (queue->running) {
        ev_now_update(queue->loop);
        ev_timer_again(queue->loop, &queue->stall);
        return;
    }
    ev_timer_stop(queue->loop, &queue->stall);
    release_waiters(&queue->waiters, queue->succeeded ? NULL : &queue->error);
    if (--queue->count)
        ev_timer_start(queue->loop, &queue->start);
}

static void on_start(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct job_queue *queue = CONTAINER_OF(timer, struct job_queue, start);
    ev_timer_set(timer, 0, 0);
    queue->job = CONTAINER_OF(list_pop(&queue->jobs), struct job, link);
    list_splice(&queue->waiters, &queue->job->waiters);
    queue->running = true;
    continue_job(queue);
}

static void on_blocking_ended(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    eventfd_t count;
    if (eventfd_read(watcher->fd, &count) == 0)
        continue_job(CONTAINER_OF(watcher, struct job_queue, blocking_ended));
}

static void take_impatient(struct list *waiters, struct list *taken)
{
    LIST_EACH (link, waiters) {
        struct job_waiter *waiter = CONTAINER_OF(link, struct job_waiter, link);
        if (!waiter->if_stalled)
            continue;
        struct error error;
        error_set(&error, "%s", waiter->if_stalled);
        waitgroup_fail(waiter->waitgroup, &error);
        list_append(taken, link);
    }
}

static void on_stall(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct job_queue *queue = CONTAINER_OF(timer, struct job_queue, stall);
    struct list taken;
    list_init(&taken);
    take_impatient(&queue->waiters, &taken);
    LIST_EACH (link, &queue->jobs)
        take_impatient(&CONTAINER_OF(link, struct job, link)->waiters, &taken);
    release_waiters(&taken, NULL);
}

void job_queue_init(struct job_queue *queue, struct ev_loop *loop)
{
    *queue = (struct job_queue){.loop = loop};
    list_init(&queue->jobs);
    list_init(&queue->waiters);
    ev_timer_init(&queue->start, on_start, 0, 0);
    ev_timer_init(&queue->stall, on_stall, 0, JOB_STALL_SECONDS);
    /* So that the end of a blocking scope is handled first. */
    ev_set_priority(&queue->stall, EV_MINPRI);
    int fd = loop ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    ev_io_init(&queue->blocking_ended, on_blocking_ended, fd, EV_READ);
    sem_init(&queue->thread_turn, 0, 0);
    sem_init(&queue->loop_turn, 0, 0);
}

void job_queue_close(struct job_queue *queue)
{
    while (queue->count)
        ev_run(queue->loop, EVRUN_ONCE);
    if (ev_is_active(&queue->blocking_ended)) {
        sem_post(&queue->thread_turn);
        pthread_join(queue->thread, NULL);
        ev_io_stop(queue->loop, &queue->blocking_ended);
    }
    if (queue->loop)
        fd_close(&queue->blocking_ended.fd);
}

void job_queue_add(struct job_queue *queue, struct job *job, job_function *run)
{
    if (list_linked(&job->link))
        return;
    job->run = run;
    list_init(&job->waiters);
    list_append(&queue->jobs, &job->link);
    if (queue->count++ == 0)
        ev_timer_start(queue->loop, &queue->start);
}

void job_queue_move_last(struct job_queue *queue, struct job *job, job_function *run)
{
    job_queue_add(queue, job, run);
    list_append(&queue->jobs, &job->link);
}

void job_await(struct job *job, struct waitgroup *waitgroup, const char *if_stalled)
{
    INVARIANT(list_linked(&job->link));
    if (!waitgroup)
        return;
    struct job_waiter *waiter = malloc(sizeof *waiter);
    if (!waiter) {
        struct error error;
        error_memory(&error);
        waitgroup_fail(waitgroup, &error);
        return;
    }
    *waiter = (struct job_waiter){.waitgroup = waitgroup_add(waitgroup), .if_stalled = if_stalled};
    list_append(&job->waiters, &waiter->link);
}
