#include "base/task.h"

#include "base/clock.h"

/*
 * Tasks can keep scheduling each other. After this long the loop polls its descriptors, so that it
 * sees a `cut`.
 */
#define SLICE_US 5000

struct ev_loop *event_loop_new(void)
{
    return ev_loop_new(EVFLAG_NOENV | EVFLAG_NOTIMERFD | EVBACKEND_EPOLL);
}

/* Runs the tasks that are ready now. Tasks that they schedule belong to the next round. */
static bool run_round(struct scheduler *scheduler, uint64_t until_us)
{
    struct list round;
    bool in_time = true;
    list_init(&round);
    list_splice(&round, &scheduler->ready);
    while (in_time && !list_empty(&round)) {
        struct task *task = CONTAINER_OF(list_pop(&round), struct task, link);
        task->run(task);
        in_time = clock_monotonic_us() < until_us;
    }
    /* Tasks that did not run stay first in the queue. */
    list_splice(&round, &scheduler->ready);
    list_splice(&scheduler->ready, &round);
    if (scheduler->after_round)
        scheduler->after_round(scheduler);
    return in_time;
}

static void on_before_wait(struct ev_loop *loop, ev_prepare *watcher, int events UNUSED)
{
    struct scheduler *scheduler = CONTAINER_OF(watcher, struct scheduler, before_wait);
    uint64_t until_us = clock_monotonic_us() + SLICE_US;
    while (run_round(scheduler, until_us) && !list_empty(&scheduler->ready))
        continue;
    if (list_empty(&scheduler->ready))
        ev_idle_stop(loop, &scheduler->unfinished);
    else
        ev_idle_start(loop, &scheduler->unfinished);
}

/* An active idle watcher keeps the loop from sleeping, which is its only purpose. */
static void on_unfinished(struct ev_loop *loop, ev_idle *watcher, int events UNUSED)
{
    ev_idle_stop(loop, watcher);
}

void scheduler_start(struct scheduler *scheduler, struct ev_loop *loop,
                     void (*after_round)(struct scheduler *))
{
    *scheduler = (struct scheduler){.loop = loop, .after_round = after_round};
    list_init(&scheduler->ready);
    ev_prepare_init(&scheduler->before_wait, on_before_wait);
    ev_idle_init(&scheduler->unfinished, on_unfinished);
    ev_prepare_start(loop, &scheduler->before_wait);
}

void task_init(struct task *task, struct scheduler *scheduler, void (*run)(struct task *))
{
    *task = (struct task){.scheduler = scheduler, .run = run};
}

void task_schedule(struct task *task)
{
    if (!list_linked(&task->link))
        list_append(&task->scheduler->ready, &task->link);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

static void deadline_arm(struct deadline *deadline, uint64_t now)
{
    deadline->timer_us = deadline->due_us;
    deadline->timer.repeat = (double)(deadline->due_us - now + 1) / 1e6;
    ev_timer_again(task_loop(deadline->owner), &deadline->timer);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct deadline *deadline = CONTAINER_OF(timer, struct deadline, timer);
    uint64_t now = clock_monotonic_us();
    if (now < deadline->due_us) {
        deadline_arm(deadline, now);
        return;
    }
    ev_timer_stop(loop, timer);
    deadline->passed = true;
    task_schedule(deadline->owner);
}

void deadline_init(struct deadline *deadline, struct task *owner)
{
    *deadline = (struct deadline){.owner = owner};
    ev_init(&deadline->timer, on_timer);
}

void deadline_set(struct deadline *deadline, double seconds)
{
    uint64_t now = clock_monotonic_us();
    deadline->passed = false;
    deadline->due_us = now + (uint64_t)(seconds * 1e6);
    if (!ev_is_active(&deadline->timer) || deadline->due_us < deadline->timer_us)
        deadline_arm(deadline, now);
}

void deadline_stop(struct deadline *deadline)
{
    deadline->passed = false;
    ev_timer_stop(task_loop(deadline->owner), &deadline->timer);
}
