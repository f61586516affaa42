/*
 * How work is ordered in a worker. Watchers and timers only note what happened and schedule a
 * task; tasks run one at a time before the loop next waits. So no object is ever entered while it
 * is already at work, and one that ends need only cancel its task.
 *
 * Each sandbox's tasks queue in a lane of its own, which gets a slice of every turn. What is left
 * waits until the sockets have had a look, so no sandbox can keep the worker from the others.
 */
#pragma once

#include "base/list.h"

#include <ev.h>

struct turn {
    struct ev_loop *loop;
    struct list ready, resting; /* lanes that have tasks: with time left, and without */
    uint64_t number;
    ev_prepare before_wait;
    ev_idle unfinished;
    void (*after_round)(struct turn *turn); /* may schedule more */
};

struct lane {
    struct list link, tasks;
    struct turn *turn;
    uint64_t number;   /* of the turn in which it last got a slice */
    int64_t credit_us; /* below zero after a task that ran over */
    uint64_t until_us; /* while it runs: when the credit is gone */
};

struct task {
    struct list link;
    struct lane *lane;
    void (*run)(struct task *task);
};

void turn_start(struct turn *turn, struct ev_loop *loop, void (*after_round)(struct turn *));

void lane_init(struct lane *lane, struct turn *turn);
/* Its tasks have been cancelled, and none is running. */
void lane_end(struct lane *lane);

void task_init(struct task *task, struct lane *lane, void (*run)(struct task *));
/* A task must bear being run when there is nothing for it to do. */
void task_schedule(struct task *task);
void task_cancel(struct task *task);
/* For a running task whose work a peer can make long: should it leave the rest for later? */
bool task_must_yield(const struct task *task);

static inline struct ev_loop *task_loop(const struct task *task)
{
    return task->lane->turn->loop;
}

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
