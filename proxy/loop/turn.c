#include "proxy/loop/turn.h"

#include "base/clock.h"

/* Tasks can keep each other busy, so after this many rounds the sockets get a look. */
#define ROUNDS_MAX 8

static void on_before_wait(struct ev_loop *loop, ev_prepare *watcher, int events UNUSED)
{
    struct turn *turn = CONTAINER_OF(watcher, struct turn, before_wait);
    for (int count = 0; count < ROUNDS_MAX; count++) {
        struct list round;
        list_init(&round);
        list_splice(&round, &turn->ready);
        for (struct list *link; (link = list_pop(&round));) {
            struct task *task = CONTAINER_OF(link, struct task, link);
            task->run(task);
        }
        turn->after_round(turn);
        if (list_empty(&turn->ready)) {
            ev_idle_stop(loop, &turn->unfinished);
            return;
        }
    }
    ev_idle_start(loop, &turn->unfinished);
}

/* Only by being active does this watcher keep the loop from sleeping. */
static void on_unfinished(struct ev_loop *loop, ev_idle *watcher, int events UNUSED)
{
    ev_idle_stop(loop, watcher);
}

void turn_start(struct turn *turn, struct ev_loop *loop, void (*after_round)(struct turn *))
{
    *turn = (struct turn){.loop = loop, .after_round = after_round};
    list_init(&turn->ready);
    ev_prepare_init(&turn->before_wait, on_before_wait);
    ev_idle_init(&turn->unfinished, on_unfinished);
    ev_prepare_start(loop, &turn->before_wait);
}

void task_init(struct task *task, struct turn *turn, void (*run)(struct task *))
{
    *task = (struct task){.turn = turn, .run = run};
}

void task_schedule(struct task *task)
{
    list_append(&task->turn->ready, &task->link);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

static void deadline_arm(struct deadline *deadline, uint64_t now)
{
    deadline->timer_us = deadline->due_us;
    deadline->timer.repeat = (double)(deadline->due_us - now + 1) / 1e6;
    ev_timer_again(deadline->owner->turn->loop, &deadline->timer);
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
    ev_timer_stop(deadline->owner->turn->loop, &deadline->timer);
}
