/*
 * How work is ordered in a worker. Watchers and timers only note what happened and schedule a
 * task; tasks run one at a time before the loop next waits. So no object is ever entered while it
 * is already at work, and one that ends need only cancel its task.
 */
#pragma once

#include "base/list.h"

#include <ev.h>

struct turn {
    struct ev_loop *loop;
    struct list ready;
    ev_prepare before_wait;
    ev_idle unfinished;
    void (*after_round)(struct turn *turn); /* may schedule more */
};

struct task {
    struct list link;
    struct turn *turn;
    void (*run)(struct task *task);
};

void turn_start(struct turn *turn, struct ev_loop *loop, void (*after_round)(struct turn *));

void task_init(struct task *task, struct turn *turn, void (*run)(struct task *));
/* A task must bear being run when there is nothing for it to do. */
void task_schedule(struct task *task);
void task_cancel(struct task *task);

/* Schedules a task when time is up. Putting it off, as every read does, touches no timer. */
struct deadline {
    ev_timer timer;
    struct task *owner;
    uint64_t due_us, timer_us;
    bool passed;
};

void deadline_init(struct deadline *deadline, struct task *owner);
void deadline_set(struct deadline *deadline, double seconds);
void deadline_stop(struct deadline *deadline);
