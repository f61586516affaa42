/*
 * Schedules work in an event loop. Watchers and timers only record the event and schedule a task.
 * Tasks run one at a time, in rounds, before the loop next waits. So no object is re-entered, and
 * an object that is freed need only cancel its task.
 */
#pragma once

#include "base/common.h"
#include "base/list.h"

#include <ev.h>

struct scheduler {
    struct ev_loop *loop;
    struct list ready;
    ev_prepare before_wait;
    ev_idle unfinished;
    void (*after_round)(struct scheduler *scheduler);
};

struct task {
    struct list link;
    struct scheduler *scheduler;
    void (*run)(struct task *task);
};

/* NULL on failure. The loop reads no environment variable and handles no signal. */
MUST_USE struct ev_loop *event_loop_new(void);

/* `after_round` may be NULL, and may schedule more tasks. */
void scheduler_start(struct scheduler *scheduler, struct ev_loop *loop,
                     void (*after_round)(struct scheduler *));

void task_init(struct task *task, struct scheduler *scheduler, void (*run)(struct task *));
/* A task must tolerate being run when it has nothing to do. */
void task_schedule(struct task *task);
void task_cancel(struct task *task);

static inline struct ev_loop *task_loop(const struct task *task)
{
    return task->scheduler->loop;
}

/*
 * Schedules a task when time is up. Postponing a deadline, as every read does, does not touch the
 * libev timer.
 */
struct deadline {
    ev_timer timer;
    struct task *owner;
    uint64_t due_us, timer_us;
    bool passed;
};

void deadline_init(struct deadline *deadline, struct task *owner);
void deadline_set(struct deadline *deadline, double seconds);
void deadline_stop(struct deadline *deadline);
