#include "supervisor/process/child.h"

#include "base/clock.h"
#include "base/list.h"
#include "ipc/child.h"
#include "supervisor/path.h"
#include "supervisor/process/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define QUEUE_MAX (64 * 1024 * 1024)
/* Silence is counted in ticks, so time in which the supervisor was stopped does not count. */
#define TICKS_PER_SECOND 5
#define SILENCE_TICKS (CHILD_SILENCE_SECONDS * TICKS_PER_SECOND)
#define KILL_WAIT_MS 1000
#define RESTART_SECONDS_FIRST 0.01
#define RESTART_SECONDS_MAX 5
/* A process that lived this long was not part of a crash loop. */
#define STABLE_US (10 * UINT64_C(1000000))

struct child {
    struct ev_loop *loop;
    const struct child_handlers *handlers;
    void *owner;
    pid_t pid;               /* 0 once reaped */
    ev_io exit;              /* on its pidfd */
    struct channel *channel; /* NULL once it is killed or dismissed */
    int stderr_fd;
    struct list tickets, exit_waiters;
    uint64_t last_ticket;
    ev_timer watchdog;
    unsigned silent_ticks;
    char *killed_for;
};

struct ticket {
    struct list link;
    uint64_t number;
    enum answer_mode answer;
    unsigned ticks;
    struct waitgroup *waitgroup;
};

bool program_open(struct program *program, const char *name, struct error *error)
{
    struct path path;
    *program = (struct program){name, -1};
    if (!path_beside_program(&path, name, error))
        return false;
    CLEANUP(fd_close) int fd = open(path.text, O_PATH | O_CLOEXEC);
    if (fd >= 0 && (program->fd = fcntl(fd, F_DUPFD_CLOEXEC, SPAWN_FDS_MAX)) >= 0)
        return true;
    error_system(error, "cannot open %s", path.text);
    return error->number == ENOENT && error_remedy(error, "install it beside postern");
}

/* Returns the supervisor's end of the channel, or -1 with errno set. */
static int launch(struct child *child, const struct program *program, int fourth_fd)
{
    int channel[2] = {-1, -1}, errors[2] = {-1, -1};
    struct error ignored;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", program->fd);
    if (channel_pair(channel, &ignored) &&
        (child->handlers->shares_stderr ||
         socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, errors) == 0)) {
        pid_t pid = spawn_own_program(path, (const char *[]){program->name, POSTERN_VERSION, NULL},
                                      (int[]){-1, -1, errors[1], channel[1], fourth_fd});
        if (pid > 0) {
            child->pid = pid;
            child->exit.fd = (int)syscall(SYS_pidfd_open, pid, 0);
        }
    }
    child->stderr_fd = errors[0];
    fd_close(&errors[1]);
    fd_close(&channel[1]);
    if (child->exit.fd < 0)
        fd_close(&channel[0]);
    return channel[0];
}

static void ticket_release(struct ticket *ticket)
{
    struct waitgroup *waitgroup = ticket->waitgroup;
    list_remove(&ticket->link);
    free(ticket);
    waitgroup_done(waitgroup);
}

static void tickets_abandon(struct list *tickets, bool interrupted)
{
    for (struct list *link; (link = list_pop(tickets));) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);
        if (ticket->waitgroup)
            ticket->waitgroup->interrupted |= interrupted;
        ticket_release(ticket);
    }
}

static struct ticket *ticket_new(struct list *tickets, struct waitgroup *waitgroup)
{
    struct ticket *ticket = calloc(1, sizeof *ticket);
    if (!ticket) {
        struct error error;
        error_memory(&error);
        waitgroup_fail(waitgroup, &error);
        return NULL;
    }
    ticket->waitgroup = waitgroup_add(waitgroup);
    list_append(tickets, &ticket->link);
    return ticket;
}

void child_dismiss(struct child *child)
{
    channel_free(child->channel);
    child->channel = NULL;
    ev_timer_stop(child->loop, &child->watchdog);
}

void child_kill(struct child *child, const char *why)
{
    if (!child->killed_for)
        child->killed_for = strdup(why);
    if (child->pid)
        kill(child->pid, SIGKILL);
    child_dismiss(child);
}

void child_send(struct child *child, struct ipc_command *command, struct child_call call)
{
    if (!child) {
        if (call.waitgroup)
            call.waitgroup->interrupted = true;
        return;
    }
    /*
     * A child that has been killed also gets tickets, because its flows may stay open until it is
     * reaped.
     */
    struct ticket *ticket = call.answer ? ticket_new(&child->tickets, call.waitgroup) : NULL;
    command->ticket = ticket ? ++child->last_ticket : 0;
    if (ticket) {
        ticket->number = command->ticket;
        ticket->answer = call.answer;
    }
    if (!child->channel)
        return;
    if ((call.answer && !ticket) ||
        !ipc_command_send(child->channel, command, call.fds, call.fd_count))
        child_kill(child, "a command could not be sent to it");
    else if (ticket && !ev_is_active(&child->watchdog))
        ev_timer_again(child->loop, &child->watchdog);
}

void child_await_exit(struct child *child, struct waitgroup *waitgroup)
{
    if (waitgroup)
        ticket_new(&child->exit_waiters, waitgroup);
}

static bool on_done(struct child *child, const struct ipc_report *report)
{
    LIST_EACH (link, &child->tickets) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);
        if (ticket->number != report->ticket)
            continue;
        child->silent_ticks = 0;
        if (report->error && ticket->answer == ANSWER_REQUIRED) {
            child_kill(child, report->error);
            return true;
        }
        if (report->error) {
            struct error error;
            error_set(&error, "%s", report->error);
            waitgroup_fail(ticket->waitgroup, &error);
        }
        ticket_release(ticket);
        return true;
    }
    return false;
}

static bool on_message(void *owner, struct channel_message *message)
{
    struct child *child = owner;
    struct ipc_report report;
    return ipc_report_decode(message->bytes, &report) &&
           (report.type == REPORT_DONE ? on_done(child, &report)
                                       : child->handlers->on_report(child->owner, &report));
}

/* A child that closed its channel is exiting. If it does not, the watchdog kills it. */
static void on_closed(void *owner, const char *fault)
{
    struct child *child = owner;
    if (fault)
        child_kill(child, fault);
    else
        ev_timer_again(child->loop, &child->watchdog);
}

/*
 * Returns a waitgroup whose wait is overdue, or NULL. Its ticket stays listed, to match the late
 * answer.
 */
static struct waitgroup *take_overdue(struct child *child, bool blocked)
{
    LIST_EACH (link, &child->tickets) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);
        struct waitgroup *waitgroup = ticket->waitgroup;
        bool from_log = ticket->answer == ANSWER_FROM_LOG;
        if (!waitgroup || (from_log ? ticket->ticks < SILENCE_TICKS : !blocked))
            continue;
        if (from_log) {
            struct error error;
            error_set(&error, blocked ? "its disk does not answer" : "its reader has stalled");
            waitgroup_fail(waitgroup, &error);
        }
        ticket->waitgroup = NULL;
        return waitgroup;
    }
    return NULL;
}

static void on_watchdog(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct child *child = CONTAINER_OF(timer, struct child, watchdog);
    bool blocked = child->handlers->is_blocked && child->handlers->is_blocked(child->owner);
    bool owes_answer = !channel_is_open(child->channel);
    LIST_EACH (link, &child->tickets) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);
        ticket->ticks++;
        owes_answer |= ticket->answer != ANSWER_FROM_LOG;
    }
    child->silent_ticks = owes_answer && !blocked ? child->silent_ticks + 1 : 0;
    if (child->silent_ticks >= SILENCE_TICKS)
        child_kill(child, "it did not answer in time");
    else if (!owes_answer && list_empty(&child->tickets))
        ev_timer_stop(loop, timer);
    for (struct waitgroup *overdue; (overdue = take_overdue(child, blocked));)
        waitgroup_done(overdue);
}

static void on_exit_seen(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct child *child = CONTAINER_OF(watcher, struct child, exit);
    int status = 0;
    ev_io_stop(loop, watcher);
    while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child->pid = 0;
    while (child->channel && channel_receive(child->channel, 0))
        continue;
    child_dismiss(child);
    struct error why;
    if (WIFEXITED(status))
        error_set(&why, "exit status %d", WEXITSTATUS(status));
    else if (WTERMSIG(status) == SIGKILL && child->killed_for)
        error_set(&why, "%s", child->killed_for);
    else
        error_set(&why, "%s", strsignal(WTERMSIG(status)));
    if (status && child->stderr_fd >= 0)
        spawn_show_stderr(child->stderr_fd, "a proxy process said: ");
    child->handlers->on_exit(child->owner, status ? why.message : NULL);
}

struct child *child_start(struct ev_loop *loop, const struct program *program, int fourth_fd,
                          const struct child_handlers *handlers, void *owner, struct error *error)
{
    static const struct channel_options options = {on_message, on_closed, QUEUE_MAX, false};
    struct child *child = malloc(sizeof *child);
    if (!child) {
        error_memory(error);
        return NULL;
    }
    *child = (struct child){.loop = loop, .handlers = handlers, .owner = owner, .exit.fd = -1};
    list_init(&child->tickets);
    list_init(&child->exit_waiters);
    ev_timer_init(&child->watchdog, on_watchdog, 0, 1.0 / TICKS_PER_SECOND);
    /*
     * If the supervisor was itself stopped or busy, a pending answer is read before the watchdog
     * fires.
     */
    ev_set_priority(&child->watchdog, EV_MINPRI);
    int channel = launch(child, program, fourth_fd);
    if (channel < 0 || !(child->channel = channel_new(loop, channel, &options, child))) {
        error_system(error, "cannot start %s", program->name);
        error_remedy(error, "check the limits on processes, open files and memory");
        child_free(child, 0);
        return NULL;
    }
    int pidfd = child->exit.fd;
    ev_io_init(&child->exit, on_exit_seen, pidfd, EV_READ);
    ev_io_start(loop, &child->exit);
    return child;
}

/* A process that is blocked on a disk cannot be killed, so every wait here has a time limit. */
static void reap(struct child *child, int grace_ms)
{
    struct pollfd exited = {.fd = child->exit.fd, .events = POLLIN};
    if (poll(&exited, 1, grace_ms) != 1) {
        kill(child->pid, SIGKILL);
        (void)poll(&exited, 1, exited.fd >= 0 ? KILL_WAIT_MS : 10);
    }
    (void)waitpid(child->pid, NULL, WNOHANG);
}

void child_free(struct child *child, int grace_ms)
{
    if (!child)
        return;
    child_dismiss(child);
    ev_io_stop(child->loop, &child->exit);
    if (child->pid)
        reap(child, grace_ms);
    fd_close(&child->exit.fd);
    fd_close(&child->stderr_fd);
    tickets_abandon(&child->tickets, true);
    tickets_abandon(&child->exit_waiters, false);
    free(child->killed_for);
    free(child);
}

pid_t child_pid(const struct child *child)
{
    return child && child->channel ? child->pid : 0;
}

size_t child_backlog(const struct child *child)
{
    return child && child->channel ? channel_backlog(child->channel) : 0;
}

void restart_delay_note_start(struct restart_delay *delay)
{
    delay->started_us = clock_monotonic_us();
}

double restart_delay_next(struct restart_delay *delay)
{
    bool was_stable = clock_monotonic_us() - delay->started_us > STABLE_US;
    delay->seconds = was_stable || delay->seconds == 0 ? RESTART_SECONDS_FIRST : 2 * delay->seconds;
    if (delay->seconds > RESTART_SECONDS_MAX)
        delay->seconds = RESTART_SECONDS_MAX;
    return delay->seconds;
}
