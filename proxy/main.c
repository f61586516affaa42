/* postern-proxy: serves one sandbox. It carries out the commands of ipc/command.h. */
#include "ipc/child.h"
#include "ipc/policy_fds.h"
#include "netns-setup/confine.h"
#include "proxy/confinement.h"
#include "proxy/dns_server.h"
#include "proxy/exchange/session.h"
#include "proxy/listener.h"
#include "proxy/tunnel/tunnel.h"

#include <stdlib.h>
#include <unistd.h>

#define IDLE_EXIT_SECONDS 30
#define SUPERVISOR_QUEUE_MAX (1024 * 1024)

struct proxy_process {
    struct proxy proxy;
    ev_prepare hold;
    struct buffer retired; /* from COMMAND_RETIRED, until the policy comes */
    bool exits_when_idle, has_stopped;
};

static void stop(struct proxy_process *process)
{
    struct proxy *proxy = &process->proxy;
    process->has_stopped = true;
    flows_abort(proxy, "shutdown");
    dns_udp_drop(proxy);
    listeners_close(proxy);
    ev_break(proxy->scheduler.loop, EVBREAK_ALL);
}

static void keep_house(struct task *task)
{
    struct proxy_process *process = CONTAINER_OF(task, struct proxy_process, proxy.housekeeping);
    struct proxy *proxy = &process->proxy;
    bool is_unused = list_empty(&proxy->flows);
    bool is_idle = proxy->quiet.passed && proxy->is_quiet && !proxy->dns_query_count;
    if (proxy->stop.passed ||
        (is_unused && (proxy->draining || (is_idle && process->exits_when_idle)))) {
        stop(process);
    } else if (proxy->quiet.passed && (!proxy->is_quiet || proxy->dns_query_count)) {
        proxy->is_quiet = true;
        pipes_close_unused(&proxy->pipes);
        memory_trim(&proxy->memory);
        deadline_set(&proxy->quiet, IDLE_EXIT_SECONDS);
    }
}

static bool set_policy(struct proxy_process *process, const struct policy_command *command,
                       const struct channel_message *message, struct error *error)
{
    struct proxy *proxy = &process->proxy;
    CLEANUP(policy_cleanup)
    struct policy *policy = policy_from_fds(message->fds, message->fd_count, error);
    if (!policy)
        return false;
    struct policy_limits limits = policy_limits(policy);
    if (!memory_set_limit(&proxy->memory, &limits, error))
        return false;
    struct secrets *secrets =
        secrets_new(command, buffer_text(&process->retired), policy, proxy->http->secrets, error);
    buffer_wipe(&process->retired);
    if (!secrets)
        return false;
    secrets_free(proxy->http->secrets);
    proxy->http->secrets = secrets;
    /* Verdicts point into the previous policy until each flow has been judged again. */
    struct policy *previous = proxy->policy;
    proxy->policy = policy_retain(policy);
    proxy->limits = limits;
    proxy->http->window_bytes_max = proxy->memory.limit / 4;
    flows_rejudge(proxy);
    policy_release(previous);
    return true;
}

static bool start(struct proxy_process *process, const struct start_command *command,
                  struct channel_message *message, struct error *error)
{
    struct proxy *proxy = &process->proxy;
    proxy->subnet = command->subnet;
    proxy->cut = command->cut;
    process->exits_when_idle = command->exits_when_idle;
    buffer_add(&proxy->clients, command->clients);
    if (proxy->clients.failed)
        return error_memory(error);
    proxy->traffic = shared_state_map(message->fds[1], sizeof *proxy->traffic, error);
    proxy_note_traffic(proxy);
    return proxy->traffic &&
           fake_ips_load(&proxy->fake_ips, message->fds[0], &proxy->subnet.stand_ins, error) &&
           listeners_open(proxy, command->roles, &message->fds[2], message->fd_count - 2, error);
}

static void drain(struct proxy *proxy, bool workload_gone)
{
    proxy->draining = true;
    proxy->workload_gone = workload_gone;
    listeners_drain(proxy);
    flows_wake(proxy);
    task_schedule(&proxy->housekeeping);
}

static bool perform(struct proxy_process *process, const struct ipc_command *command,
                    struct channel_message *message, struct error *error)
{
    struct proxy *proxy = &process->proxy;
    if (message->fds_lost)
        return error_set(error, OUT_OF_DESCRIPTORS "; raise `ulimit -Hn`");
    switch (command->type) {
    case COMMAND_POLICY:
        return set_policy(process, &command->policy, message, error);
    case COMMAND_RETIRED:
        buffer_add(&process->retired, command->retired);
        return !process->retired.failed || error_memory(error);
    case COMMAND_RENEWALS:
        flows_wake(proxy);
        return renewal_wait_update(&proxy->http->renewals, &command->renewals, error);
    case COMMAND_TRUST:
        return tls_contexts_set_roots(&proxy->tls, message->fds[0], error);
    case COMMAND_START:
        return proxy->policy ? start(process, &command->start, message, error)
                             : error_set(error, "the proxy has no policy");
    case COMMAND_LEAF:
        tls_contexts_take_leaf(&proxy->tls, command->leaf.chain, command->leaf.error);
        flows_wake(proxy);
        return true;
    case COMMAND_PUBLISH:
        if (proxy->traffic)
            tunnel_publish(proxy, fd_take(&message->fds[1]), fd_take(&message->fds[0]),
                           command->port);
        return true;
    case COMMAND_UNPUBLISH:
        flows_unpublish(proxy, command->port);
        return true;
    case COMMAND_HOLD:
        ev_prepare_start(proxy->scheduler.loop, &process->hold);
        return true;
    case COMMAND_RELEASE:
        ev_prepare_stop(proxy->scheduler.loop, &process->hold);
        return true;
    case COMMAND_DRAIN:
        drain(proxy, command->workload_gone);
        return true;
    case COMMAND_STOP:
        proxy->cut |= command->cut;
        stop(process);
        return true;
    default:
        return error_set(error, "the proxy does not understand command %d", command->type);
    }
}

static bool on_command(void *owner, struct channel_message *message)
{
    struct proxy_process *process = owner;
    struct ipc_command command;
    struct error error;
    if (!ipc_command_decode(message->bytes, &command))
        return false;
    bool done = process->has_stopped || perform(process, &command, message, &error);
    struct ipc_report report = {
        .type = REPORT_DONE, .ticket = command.ticket, .error = done ? NULL : error.message};
    /* Whoever waits for the answer may read the log next. */
    channel_flush(process->proxy.monitor.channel);
    return !command.ticket || ipc_report_send(process->proxy.supervisor, &report);
}

/* Runs before any task, and blocks the whole process. */
static void on_hold(struct ev_loop *loop UNUSED, ev_prepare *hold, int events UNUSED)
{
    struct proxy_process *process = CONTAINER_OF(hold, struct proxy_process, hold);
    while (ev_is_active(hold) && !process->has_stopped)
        channel_receive(process->proxy.supervisor, -1);
}

static void on_supervisor_closed(void *process, const char *fault UNUSED)
{
    stop(process);
}

static void on_monitor_stop(struct monitor_link *link, bool cut)
{
    struct proxy_process *process = CONTAINER_OF(link, struct proxy_process, proxy.monitor);
    if (cut)
        proxy_cut(&process->proxy);
    else
        stop(process);
}

static void after_round(struct scheduler *scheduler)
{
    monitor_link_flush(&CONTAINER_OF(scheduler, struct proxy, scheduler)->monitor);
}

static bool process_open(struct proxy_process *process, struct error *error)
{
    static const struct channel_options options = {on_command, on_supervisor_closed,
                                                   SUPERVISOR_QUEUE_MAX, true};
    struct proxy *proxy = &process->proxy;
    struct ev_loop *loop = event_loop_new();
    if (!loop)
        return error_system(error, "cannot make an event loop");
    scheduler_start(&proxy->scheduler, loop, after_round);
    memory_init(&proxy->memory);
    list_init(&proxy->listeners);
    list_init(&proxy->flows);
    list_init(&proxy->dns_queries);
    proxy->clients = process->retired = BUFFER(CHANNEL_MESSAGE_MAX);
    task_init(&proxy->housekeeping, &proxy->scheduler, keep_house);
    deadline_init(&proxy->quiet, &proxy->housekeeping);
    deadline_init(&proxy->stop, &proxy->housekeeping);
    ev_prepare_init(&process->hold, on_hold);
    ev_set_priority(&process->hold, EV_MAXPRI);
    proxy->http = calloc(1, sizeof *proxy->http);
    proxy->supervisor = channel_new(loop, SUPERVISOR_CHANNEL_FD, &options, process);
    return (proxy->http && proxy->supervisor &&
            monitor_link_open(&proxy->monitor, loop, PROXY_MONITOR_CHANNEL_FD, on_monitor_stop)) ||
           error_memory(error);
}

int main(int argc, char **argv)
{
    /* Static, so what it still holds at the end is no leak, and need not be freed. */
    static struct proxy_process process;
    struct error error;
    if (!child_check_start(argc, argv, &error) || !confine_proxy(&error) ||
        !process_open(&process, &error)) {
        warn_user("%s", error.message);
        return EXIT_FAILURE;
    }
    ev_run(process.proxy.scheduler.loop, 0);
    monitor_link_close(&process.proxy.monitor);
    /* OpenSSL's clean-up at exit would only delay a `cut`, or the end of a run. */
    if (!CONFINE_INSTRUMENTED)
        _exit(EXIT_SUCCESS);
    return EXIT_SUCCESS;
}
