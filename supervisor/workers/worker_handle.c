/*
 * running   `channel` is set.
 * dying     killed, but not yet reaped. Tickets are still issued, because its flows may be open.
 * away      `process.pid` is 0, and `restart` is running unless it was dismissed.
 */
#include "supervisor/workers/worker_handle.h"

#include "base/clock.h"
#include "base/list.h"
#include "supervisor/json_util.h"
#include "supervisor/warn_nonblock.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define RESTART_SECONDS_FIRST 0.01
/* A process that lived this long was not part of a crash loop. */
#define STABLE_US (10 * UINT64_C(1000000))
#define POLICY_BYTES_PER_SECOND (512 * 1024.0)
#define EXIT_GRACE_MS 2000

struct keeper {
    struct ev_loop *loop;
    const struct keeper_handlers *handlers;
    void *owner;
    struct worker_process process;
    struct channel *channel;
    ev_io exit;
    ev_timer watchdog, restart;
    ev_idle release;
    struct job release_job;
    struct list timed, untimed; /* tickets, oldest first */
    uint64_t last_ticket, started_us, restarts;
    double restart_delay;
    bool log_blocked;
    struct error killed_for;
};

struct ticket {
    struct list link;
    uint64_t number;
    enum answer answer;
    double patience;
    struct waitgroup *job;
};

/* Times the oldest answer that is due; with none due, the next heartbeat. */
static void watchdog_reset(struct keeper *keeper)
{
    keeper->watchdog.repeat = list_empty(&keeper->timed)
                                  ? WORKER_SILENCE_SECONDS
                                  : CONTAINER_OF(keeper->timed.next, struct ticket, link)->patience;
    ev_now_update(keeper->loop);
    ev_timer_again(keeper->loop, &keeper->watchdog);
}

static void ticket_close(struct ticket *ticket)
{
    struct waitgroup *job = ticket->job;
    list_remove(&ticket->link);
    free(ticket);
    waitgroup_done(job);
}

static void tickets_abandon(struct list *tickets)
{
    for (struct list *link; (link = list_pop(tickets));) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);
        if (ticket->job)
            ticket->job->interrupted = true;
        ticket_close(ticket);
    }
}

static struct ticket *ticket_find(const struct list *tickets, uint64_t number)
{
    LIST_EACH (link, tickets)
        if (CONTAINER_OF(link, struct ticket, link)->number == number)
            return CONTAINER_OF(link, struct ticket, link);
    return NULL;
}

static bool ticket_issue(struct keeper *keeper, const struct order *order)
{
    struct ticket *ticket = malloc(sizeof *ticket);
    if (!ticket) {
        struct error error;
        error_memory(&error);
        waitgroup_fail(order->job, &error);
        return false;
    }
    *ticket = (struct ticket){
        .number = ++keeper->last_ticket,
        .answer = order->answer,
        .patience = WORKER_SILENCE_SECONDS + (double)order->policy_bytes / POLICY_BYTES_PER_SECOND,
        .job = waitgroup_add(order->job),
    };
    list_append(order->answer == ANSWER_EVENTUALLY ? &keeper->untimed : &keeper->timed,
                &ticket->link);
    if (keeper->channel && keeper->timed.next == &ticket->link)
        watchdog_reset(keeper);
    return json_object_set_new(order->body, "ticket", json_integer((json_int_t)ticket->number)) ==
           0;
}

static void hang_up(struct keeper *keeper)
{
    channel_free(keeper->channel);
    keeper->channel = NULL;
    ev_timer_stop(keeper->loop, &keeper->watchdog);
    ev_idle_stop(keeper->loop, &keeper->release);
}

void keeper_kill(struct keeper *keeper, const char *why)
{
    if (!keeper->channel)
        return;
    error_set(&keeper->killed_for, "%s", why);
    kill(keeper->process.pid, SIGKILL);
    hang_up(keeper);
}

void keeper_send(struct keeper *keeper, struct order order)
{
    CLEANUP(json_release) json_t *body = order.body;
    if (!ev_is_active(&keeper->exit)) {
        if (order.job)
            order.job->interrupted = true;
        return;
    }
    bool ready = order.answer == ANSWER_NONE || ticket_issue(keeper, &order);
    if (keeper->channel &&
        !(ready && channel_send(keeper->channel, json_incref(body), order.fds, order.fd_count)))
        keeper_kill(keeper, "a message could not be sent to it");
}

void keeper_sync(struct keeper *keeper, struct waitgroup *job)
{
    keeper_send(keeper, (struct order){json_pack("{ss}", "type", "ping"), .answer = ANSWER_SOON,
                                       .job = job});
}

static bool send_release(struct job *job, struct error *error UNUSED)
{
    struct keeper *keeper = CONTAINER_OF(job, struct keeper, release_job);
    if (!ev_is_active(&keeper->release))
        keeper_send(keeper, (struct order){.body = json_pack("{ss}", "type", "release")});
    return true;
}

static void on_release(struct ev_loop *loop, ev_idle *idle, int events UNUSED)
{
    ev_idle_stop(loop, idle);
    struct job *job = &CONTAINER_OF(idle, struct keeper, release)->release_job;
    job_queue_move_last(idle->data, job, send_release);
}

bool keeper_hold(struct keeper *keeper, struct job_queue *changes)
{
    keeper_send(keeper, (struct order){.body = json_pack("{ss}", "type", "hold")});
    /* The loop is idle only after it has handled every request and timer that came meanwhile. */
    ev_idle_stop(keeper->loop, &keeper->release);
    ev_idle_init(&keeper->release, on_release);
    keeper->release.data = changes;
    ev_set_priority(&keeper->release, EV_MINPRI);
    ev_idle_start(keeper->loop, &keeper->release);
    return keeper_status(keeper).backlog == 0;
}

static void on_done(struct keeper *keeper, const json_t *body)
{
    uint64_t number = json_member_number(body, "ticket");
    struct ticket *ticket = ticket_find(&keeper->timed, number);
    if (!ticket)
        ticket = ticket_find(&keeper->untimed, number);
    const char *refusal = json_member_string(body, "error");
    if (!ticket || (refusal && ticket->answer == ANSWER_OBEY)) {
        keeper_kill(keeper, ticket ? refusal : "it answered what nobody had asked");
        return;
    }
    if (refusal) {
        struct error error;
        error_set(&error, "%s", refusal);
        waitgroup_fail(ticket->job, &error);
    }
    bool oldest = keeper->timed.next == &ticket->link;
    list_remove(&ticket->link);
    if (oldest)
        watchdog_reset(keeper);
    ticket_close(ticket);
}

static void on_message(void *owner, struct channel_message *message)
{
    struct keeper *keeper = owner;
    if (strcmp(message->type, "done") == 0) {
        on_done(keeper, message->body);
        return;
    }
    if (strcmp(message->type, "log-state") == 0) {
        if (keeper->log_blocked == (json_object_get(message->body, "error") != NULL))
            return;
        keeper->log_blocked = !keeper->log_blocked;
    }
    keeper->handlers->message(keeper->owner, keeper, message);
}

static void on_closed(void *owner, const char *why)
{
    keeper_kill(owner, why);
}

static void on_watchdog(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct keeper *keeper = CONTAINER_OF(timer, struct keeper, watchdog);
    if (list_empty(&keeper->timed))
        keeper_sync(keeper, NULL);
    else
        keeper_kill(keeper, "it did not answer in time");
}

static void keeper_attend(struct keeper *keeper)
{
    static const struct channel_handlers handlers = {on_message, on_closed};
    keeper->started_us = clock_monotonic_us();
    keeper->killed_for.message[0] = '\0';
    keeper->log_blocked = false;
    ev_io_set(&keeper->exit, keeper->process.pidfd, EV_READ);
    ev_io_start(keeper->loop, &keeper->exit);
    keeper->channel =
        channel_new(keeper->loop, fd_take(&keeper->process.channel), &handlers, keeper);
    if (keeper->channel)
        watchdog_reset(keeper);
    else
        kill(keeper->process.pid, SIGKILL);
}

static void schedule_restart(struct keeper *keeper)
{
    ev_timer_set(&keeper->restart, keeper->restart_delay, 0);
    ev_timer_start(keeper->loop, &keeper->restart);
    keeper->restart_delay *= 2;
    if (keeper->restart_delay > WORKER_RESTART_SECONDS_MAX)
        keeper->restart_delay = WORKER_RESTART_SECONDS_MAX;
}

static void on_restart(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct keeper *keeper = CONTAINER_OF(timer, struct keeper, restart);
    struct error error;
    if (!worker_process_spawn(&keeper->process, &error)) {
        remark("%s", error.message);
        schedule_restart(keeper);
        return;
    }
    keeper->restarts++;
    keeper_attend(keeper);
    keeper->handlers->restarted(keeper->owner, keeper);
}

static void on_exit_seen(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct keeper *keeper = CONTAINER_OF(watcher, struct keeper, exit);
    ev_io_stop(loop, watcher);
    hang_up(keeper);
    int status = worker_process_reap(&keeper->process, 0);
    struct error why = keeper->killed_for;
    if (WIFEXITED(status))
        error_set(&why, "exit status %d", WEXITSTATUS(status));
    else if (WTERMSIG(status) != SIGKILL || !why.message[0])
        error_set(&why, "%s", strsignal(WTERMSIG(status)));
    if (clock_monotonic_us() - keeper->started_us > STABLE_US)
        keeper->restart_delay = RESTART_SECONDS_FIRST;
    schedule_restart(keeper);
    keeper->handlers->ended(keeper->owner, keeper, why.message);
    tickets_abandon(&keeper->untimed);
    tickets_abandon(&keeper->timed);
}

struct keeper *keeper_new(struct ev_loop *loop, struct worker_process *process,
                          const struct keeper_handlers *handlers, void *owner)
{
    struct keeper *keeper = malloc(sizeof *keeper);
    if (!keeper) {
        worker_process_reap(process, 0);
        return NULL;
    }
    *keeper = (struct keeper){.loop = loop,
                              .handlers = handlers,
                              .owner = owner,
                              .process = *process,
                              .restart_delay = RESTART_SECONDS_FIRST};
    list_init(&keeper->timed);
    list_init(&keeper->untimed);
    ev_init(&keeper->exit, on_exit_seen);
    ev_init(&keeper->restart, on_restart);
    ev_init(&keeper->watchdog, on_watchdog);
    /* After the supervisor was itself stopped or busy, a waiting answer is read first. */
    ev_set_priority(&keeper->watchdog, EV_MINPRI);
    keeper_attend(keeper);
    return keeper;
}

void keeper_dismiss(struct keeper *keeper)
{
    ev_io_stop(keeper->loop, &keeper->exit);
    ev_timer_stop(keeper->loop, &keeper->restart);
    hang_up(keeper);
    tickets_abandon(&keeper->untimed);
    tickets_abandon(&keeper->timed);
}

void keeper_free(struct keeper *keeper)
{
    keeper_dismiss(keeper);
    worker_process_reap(&keeper->process, EXIT_GRACE_MS);
    free(keeper);
}

struct keeper_status keeper_status(const struct keeper *keeper)
{
    return (struct keeper_status){
        .pid = keeper->channel ? keeper->process.pid : 0,
        .restarts = keeper->restarts,
        .backlog = keeper->channel ? channel_backlog(keeper->channel) : 0,
        .log_blocked = keeper->log_blocked,
    };
}
