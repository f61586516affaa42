#include "proxy/loop/sched.h"

#include "base/clock.h"

/* Tasks can keep each other busy, so after this many rounds the sockets get a look. */
#define ROUNDS_MAX 8
#define SLICE_US 5000
/* The clock also runs while the process does not, and a lane should not pay for long for that. */
#define DEBT_MAX_US 100000

/* Runs the tasks that are there now. Those that they schedule belong to the next round. */
static void lane_run(struct lane *lane)
{
    struct turn *turn = lane->turn;
    if (lane->number != turn->number)
        lane->credit_us = SLICE_US + (lane->credit_us < 0 ? lane->credit_us : 0);
    lane->number = turn->number;

    uint64_t began = clock_monotonic_us(), now = began;
    struct list round;
    list_init(&round);
    list_splice(&round, &lane->tasks);
    lane->until_us = began + (uint64_t)(lane->credit_us > 0 ? lane->credit_us : 0);
    for (; now < lane->until_us && !list_empty(&round); now = clock_monotonic_us()) {
        struct task *task = CONTAINER_OF(list_pop(&round), struct task, link);
        task->run(task);
    }
    lane->credit_us -= (int64_t)size_min(now - began, DEBT_MAX_US);

    /* Those that have not run stay ahead. */
    list_splice(&round, &lane->tasks);
    list_splice(&lane->tasks, &round);
    if (now >= lane->until_us && !list_empty(&lane->tasks))
        list_append(&turn->resting, &lane->link);
}

static void on_before_wait(struct ev_loop *loop, ev_prepare *watcher, int events UNUSED)
{
    struct turn *turn = CONTAINER_OF(watcher, struct turn, before_wait);
    int count = 0;
    turn->number++;
    /* Last, so that a lane with little to do waits for none that has much. */
    list_splice(&turn->ready, &turn->resting);
    do {
        struct list round;
        list_init(&round);
        list_splice(&round, &turn->ready);
        for (struct list *link; (link = list_pop(&round));)
            lane_run(CONTAINER_OF(link, struct lane, link));
        turn->after_round(turn);
    } while (!list_empty(&turn->ready) && ++count < ROUNDS_MAX);

    if (list_empty(&turn->ready) && list_empty(&turn->resting))
        ev_idle_stop(loop, &turn->unfinished);
    else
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
    list_init(&turn->resting);
    ev_prepare_init(&turn->before_wait, on_before_wait);
    ev_idle_init(&turn->unfinished, on_unfinished);
    ev_prepare_start(loop, &turn->before_wait);
}

void lane_init(struct lane *lane, struct turn *turn)
{
    *lane = (struct lane){.turn = turn};
    list_init(&lane->tasks);
}

void lane_end(struct lane *lane)
{
    INVARIANT(list_empty(&lane->tasks));
    list_remove(&lane->link);
}

void task_init(struct task *task, struct lane *lane, void (*run)(struct task *))
{
    *task = (struct task){.lane = lane, .run = run};
}

void task_schedule(struct task *task)
{
    struct lane *lane = task->lane;
    list_append(&lane->tasks, &task->link);
    if (!list_linked(&lane->link))
        list_append(&lane->turn->ready, &lane->link);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

bool task_must_yield(const struct task *task)
{
    return clock_monotonic_us() >= task->lane->until_us;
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
