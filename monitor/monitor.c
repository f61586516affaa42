#include "monitor/monitor.h"

#include "monitor/commands.h"
#include "monitor/happy_eyeballs.h"

#include <sys/resource.h>

#define SUPERVISOR_QUEUE_MAX (64 * 1024 * 1024)
/* How often the byte counts of a running proxy are copied to its ledger. */
#define SAVE_TRAFFIC_SECONDS 0.1

static void report_log_state(struct monitor *monitor)
{
    const char *trouble = log_writer_trouble(&monitor->log);
    if (!trouble != !monitor->log_trouble)
        monitor_report(monitor, (struct ipc_report){.type = REPORT_LOG_STATE, .error = trouble});
    monitor->log_trouble = trouble;
}

/* A ledger is saved before the records that it numbers, so no number is ever used twice. */
static void after_round(struct scheduler *scheduler)
{
    struct monitor *monitor = CONTAINER_OF(scheduler, struct monitor, scheduler);
    LIST_EACH (link, &monitor->changed) {
        struct monitor_sandbox *sandbox = CONTAINER_OF(link, struct monitor_sandbox, changed_link);
        if (sandbox->proxy)
            channel_flush(sandbox->proxy);
    }
    monitor_begin_writing(monitor);
    for (struct list *link; (link = list_pop(&monitor->changed));)
        commands_save_ledger(CONTAINER_OF(link, struct monitor_sandbox, changed_link));
    log_writer_run(&monitor->log);
    monitor_end_writing(monitor);
    report_log_state(monitor);
    if (!list_empty(&monitor->with_proxy) && !ev_is_active(&monitor->save_traffic))
        ev_timer_again(scheduler->loop, &monitor->save_traffic);
}

static void on_save_traffic(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct monitor *monitor = CONTAINER_OF(timer, struct monitor, save_traffic);
    ev_timer_stop(loop, timer);
    LIST_EACH (link, &monitor->with_proxy)
        monitor_note_change(CONTAINER_OF(link, struct monitor_sandbox, proxy_link));
}

static void on_closed(void *owner, const char *fault UNUSED)
{
    struct monitor *monitor = owner;
    channel_free(monitor->supervisor);
    monitor->supervisor = NULL;
    ev_break(monitor->scheduler.loop, EVBREAK_ALL);
}

bool monitor_open(struct monitor *monitor, struct ev_loop *loop, int supervisor_fd, int status_fd,
                  struct error *error)
{
    static const struct channel_options options = {commands_on_message, on_closed,
                                                   SUPERVISOR_QUEUE_MAX, true};
    struct rlimit descriptors = {0};
    (void)getrlimit(RLIMIT_NOFILE, &descriptors);
    monitor->dialers_max = size_min(descriptors.rlim_cur, INT32_MAX) / ATTEMPTS_MAX;
    list_init(&monitor->changed);
    list_init(&monitor->with_proxy);
    list_init(&monitor->acks);
    scheduler_start(&monitor->scheduler, loop, after_round);
    log_writer_init(&monitor->log, &monitor->scheduler);
    ev_timer_init(&monitor->save_traffic, on_save_traffic, 0, SAVE_TRAFFIC_SECONDS);
    CLEANUP(fd_close) int status = status_fd;
    if (!(monitor->status = shared_state_map(status, sizeof *monitor->status, error)))
        return false;
    if (!socket_watcher_open(&monitor->sockets, loop))
        return error_system(error, "cannot make an epoll set");
    monitor->network.resolver = resolver_new(loop);
    monitor->supervisor = channel_new(loop, supervisor_fd, &options, monitor);
    return (monitor->network.resolver && monitor->supervisor) || error_memory(error);
}

void monitor_close(struct monitor *monitor)
{
    channel_free(monitor->supervisor);
    monitor->supervisor = NULL;
    commands_finish(monitor);
    log_writer_finish(&monitor->log);
    log_writer_close(&monitor->log);
    host_net_free(&monitor->network);
    socket_watcher_close(&monitor->sockets, monitor->scheduler.loop);
    ev_loop_destroy(monitor->scheduler.loop);
}
