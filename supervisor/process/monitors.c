#include "supervisor/process/monitors.h"

#include "base/clock.h"
#include "ipc/child.h"
#include "supervisor/warn_nonblock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A write that takes this long is treated as a stalled disk. */
#define BLOCKED_US 300000
#define EXIT_GRACE_MS 2000

static bool is_blocked(void *owner)
{
    const struct monitor_handle *monitor = owner;
    uint64_t since_us = monitor->status->writing_since_us;
    return since_us && clock_monotonic_us() - since_us >= BLOCKED_US;
}

static void on_log_state(struct monitor_handle *monitor, const char *trouble)
{
    if (monitor->log_blocked == (trouble != NULL))
        return;
    monitor->log_blocked = trouble != NULL;
    if (trouble)
        warn_nonblock(
            "cannot write the log (%.200s); no new traffic is allowed until that is mended",
            trouble);
    else
        warn_nonblock("the log can be written again");
}

static bool on_report(void *owner, const struct ipc_report *report)
{
    struct monitor_handle *monitor = owner;
    if (report->type == REPORT_LOG_STATE)
        on_log_state(monitor, report->error);
    else
        monitor->all->handlers->on_report(monitor->all->owner, monitor, report);
    return report->type != REPORT_SIGN;
}

static void set_timer(struct monitor_handle *monitor, double seconds)
{
    monitor->timer.repeat = seconds;
    ev_timer_again(monitor->all->loop, &monitor->timer);
}

static void on_exit_seen(void *owner, const char *why)
{
    struct monitor_handle *monitor = owner;
    struct child *child = monitor->child;
    warn_nonblock(
        "a monitor process ended (%s) and its sandboxes' connections with it; starting another",
        why ? why : "it could not go on");
    monitor->child = NULL;
    monitor->log_blocked = false;
    monitor->status->writing_since_us = 0;
    set_timer(monitor, restart_delay_next(&monitor->delay));
    monitor->all->handlers->on_loss(monitor->all->owner, monitor);
    child_free(child, 0);
}

static void send_setting(const struct monitor_handle *monitor, const struct saved_command *saved)
{
    if (saved->command)
        child_send(monitor->child, saved->command,
                   (struct child_call){ANSWER_REQUIRED, NULL, saved->fds, saved->fd_count});
}

static bool start_process(struct monitor_handle *monitor, struct error *error)
{
    static const struct child_handlers handlers = {on_report, on_exit_seen, is_blocked, true};
    struct monitors *all = monitor->all;
    restart_delay_note_start(&monitor->delay);
    monitor->child =
        child_start(all->loop, &all->program, monitor->status_fd, &handlers, monitor, error);
    for (size_t i = 0; i < MONITOR_SETTING_COUNT; i++)
        send_setting(monitor, &all->settings[i]);
    set_timer(monitor,
              monitor->child ? CHILD_SILENCE_SECONDS : restart_delay_next(&monitor->delay));
    return monitor->child != NULL;
}

static void send_bare(const struct monitor_handle *monitor, enum command_type type,
                      enum answer_mode answer, struct waitgroup *waitgroup)
{
    child_send(monitor->child, &(struct ipc_command){.type = type},
               (struct child_call){.answer = answer, .waitgroup = waitgroup});
}

static void on_timer(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct monitor_handle *monitor = CONTAINER_OF(timer, struct monitor_handle, timer);
    struct monitors *all = monitor->all;
    struct error error;
    if (monitor->child) {
        if (!is_blocked(monitor))
            send_bare(monitor, COMMAND_PING, ANSWER_CHECKED, NULL);
    } else if (start_process(monitor, &error)) {
        monitor->restarts++;
        all->handlers->on_restart(all->owner, monitor);
    } else {
        warn_nonblock("%s", error.message);
        all->handlers->on_loss(all->owner, monitor);
    }
}

bool monitors_start(struct monitors *all, struct ev_loop *loop, size_t count,
                    const struct monitors_handlers *handlers, void *owner, struct error *error)
{
    *all = (struct monitors){.loop = loop, .handlers = handlers, .owner = owner};
    if (!program_open(&all->program, MONITOR_PROGRAM, error))
        return false;
    if (!(all->members = calloc(count, sizeof *all->members)))
        return error_memory(error);
    while (all->count < count) {
        struct monitor_handle *monitor = &all->members[all->count++];
        monitor->all = all;
        ev_init(&monitor->timer, on_timer);
        if ((monitor->status_fd = shared_state_create(sizeof *monitor->status, error)) < 0 ||
            !(monitor->status =
                  shared_state_map(monitor->status_fd, sizeof *monitor->status, error)) ||
            !start_process(monitor, error))
            return false;
    }
    return true;
}

void monitors_dismiss(struct monitors *all)
{
    for (size_t i = 0; i < all->count; i++) {
        ev_timer_stop(all->loop, &all->members[i].timer);
        if (all->members[i].child)
            child_dismiss(all->members[i].child);
    }
}

static void saved_command_free(struct saved_command *saved)
{
    free(saved->command);
    while (saved->fd_count)
        fd_close(&saved->fds[--saved->fd_count]);
}

void monitors_free(struct monitors *all)
{
    monitors_dismiss(all);
    for (size_t i = 0; i < all->count; i++) {
        struct monitor_handle *monitor = &all->members[i];
        struct child *child = monitor->child;
        monitor->child = NULL;
        child_free(child, EXIT_GRACE_MS);
        if (monitor->status)
            munmap(monitor->status, sizeof *monitor->status);
        fd_close(&monitor->status_fd);
    }
    for (size_t i = 0; i < MONITOR_SETTING_COUNT; i++)
        saved_command_free(&all->settings[i]);
    free(all->members);
    if (all->loop)
        fd_close(&all->program.fd);
}

bool monitors_configure(struct monitors *all, enum monitor_setting setting,
                        const struct ipc_command *command, const int *fds, size_t fd_count,
                        struct error *error)
{
    struct saved_command saved = {.command = malloc(sizeof *command)};
    INVARIANT(fd_count <= ARRAY_LENGTH(saved.fds));
    if (!saved.command)
        return error_memory(error);
    *saved.command = *command;
    for (; saved.fd_count < fd_count; saved.fd_count++) {
        saved.fds[saved.fd_count] = fcntl(fds[saved.fd_count], F_DUPFD_CLOEXEC, 3);
        if (saved.fds[saved.fd_count] < 0) {
            error_system(error, "cannot keep a descriptor for the monitors");
            saved_command_free(&saved);
            return false;
        }
    }
    saved_command_free(&all->settings[setting]);
    all->settings[setting] = saved;
    for (size_t i = 0; i < all->count; i++)
        send_setting(&all->members[i], &saved);
    return true;
}

void monitors_sync(const struct monitors *all, struct waitgroup *waitgroup)
{
    for (size_t i = 0; i < all->count; i++)
        send_bare(&all->members[i], COMMAND_PING, ANSWER_CHECKED, waitgroup);
}

void monitors_flush(const struct monitors *all, struct waitgroup *waitgroup)
{
    for (size_t i = 0; i < all->count; i++)
        send_bare(&all->members[i], COMMAND_FLUSH, ANSWER_FROM_LOG, waitgroup);
}

struct monitor_handle *monitors_choose(struct monitors *all)
{
    INVARIANT(all->count > 0);
    struct monitor_handle *chosen = &all->members[0];
    for (size_t i = 1; i < all->count; i++)
        if (all->members[i].sandboxes < chosen->sandboxes)
            chosen = &all->members[i];
    return chosen;
}

struct monitors_summary monitors_summarize(const struct monitors *all)
{
    struct monitors_summary summary = {0};
    for (size_t i = 0; i < all->count; i++) {
        struct monitor_handle *monitor = &all->members[i];
        summary.running += child_pid(monitor->child) != 0;
        summary.restarts += monitor->restarts;
        summary.log_blocked |= monitor->log_blocked || is_blocked(monitor);
    }
    return summary;
}
