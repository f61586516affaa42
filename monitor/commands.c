#include "monitor/commands.h"

#include "ipc/policy_fds.h"
#include "monitor/requests.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A command that is being carried out. */
struct monitor_job {
    struct monitor *monitor;
    struct monitor_sandbox *sandbox;
    const struct ipc_command *command;
    struct channel_message *message;
    struct error error;
};

/* The answer to a command, which waits for the log. */
struct command_ack {
    struct list link;
    struct monitor *monitor;
    uint64_t ticket;
    struct task task;
    struct log_wait log_wait;
};

static struct text handle_key(const uint64_t *handle)
{
    return (struct text){(const char *)handle, sizeof *handle};
}

void commands_save_ledger(struct monitor_sandbox *sandbox)
{
    uint64_t lost = sandbox->traffic->lost;
    if (lost > sandbox->traffic_lost)
        sandbox_log_lost(&sandbox->log, size_min(lost - sandbox->traffic_lost, UINT32_MAX));
    sandbox->traffic_lost = lost;
    ledger_take_traffic(&sandbox->log.ledger, sandbox->traffic);
    /* An unchanged page is left clean, so that it is not written to the disk again. */
    if (memcmp(sandbox->saved_ledger, &sandbox->log.ledger, sizeof(struct ledger)) != 0)
        *sandbox->saved_ledger = sandbox->log.ledger;
}

static void settle(struct monitor_sandbox *sandbox)
{
    requests_detach_proxy(sandbox);
    monitor_begin_writing(sandbox->monitor);
    commands_save_ledger(sandbox);
    sandbox_log_end_window(&sandbox->log, true);
    commands_save_ledger(sandbox);
    monitor_end_writing(sandbox->monitor);
}

static void sandbox_free(struct monitor_sandbox *sandbox)
{
    list_remove(&sandbox->changed_link);
    task_cancel(&sandbox->log_window);
    sandbox_log_free(&sandbox->log);
    dns_cache_free(&sandbox->dns_cache);
    free(sandbox->dns_attempts);
    fake_ips_free(&sandbox->fake_ips);
    policy_release(sandbox->policy);
    if (sandbox->saved_ledger)
        munmap(sandbox->saved_ledger, sizeof *sandbox->saved_ledger);
    if (sandbox->traffic)
        munmap(sandbox->traffic, sizeof *sandbox->traffic);
    fd_close(&sandbox->ledger_fd);
    free(sandbox);
}

static void sandbox_remove(void *sandbox)
{
    settle(sandbox);
    sandbox_free(sandbox);
}

static void on_log_window(struct task *task)
{
    struct monitor_sandbox *sandbox = CONTAINER_OF(task, struct monitor_sandbox, log_window);
    sandbox_log_end_window(&sandbox->log, false);
    monitor_note_change(sandbox);
}

static bool set_policy(struct monitor_sandbox *sandbox, const int *fds, size_t count,
                       struct error *error)
{
    struct policy *policy = policy_from_fds(fds, count, error);
    if (!policy)
        return false;
    policy_release(sandbox->policy);
    sandbox->policy = policy;
    sandbox->log.daily_bytes = policy_limits(policy).log;
    return true;
}

static bool sandbox_load(struct monitor_sandbox *sandbox, struct monitor_job *job)
{
    const struct add_command *add = &job->command->add;
    const struct channel_message *message = job->message;
    struct error *error = &job->error;
    if (!sandbox_log_init(&sandbox->log, &job->monitor->log, add->identity, &sandbox->log_window))
        return error_memory(error);
    sandbox->saved_ledger = shared_state_map(sandbox->ledger_fd, sizeof(struct ledger), error);
    sandbox->traffic = shared_state_map(message->fds[1], sizeof *sandbox->traffic, error);
    if (!sandbox->saved_ledger || !sandbox->traffic ||
        !set_policy(sandbox, &message->fds[2], message->fd_count - 2, error) ||
        !fake_ips_load(&sandbox->fake_ips, sandbox->ledger_fd, &add->subnet.stand_ins, error))
        return false;
    if (!add->reset)
        sandbox->log.ledger = *sandbox->saved_ledger;
    sandbox->log.ledger.cut &= add->cut;
    sandbox->traffic_lost = sandbox->traffic->lost;
    (void)sandbox_log_refusal(&sandbox->log); /* starts a new sandbox's first 24 hours */
    return hashmap_put(&job->monitor->sandboxes, handle_key(&sandbox->handle), sandbox) ||
           error_memory(error);
}

static bool do_add(struct monitor_job *job)
{
    const struct add_command *add = &job->command->add;
    if (job->sandbox)
        return error_set(&job->error, "the monitor already has that sandbox");
    struct monitor_sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox)
        return error_memory(&job->error);
    *sandbox = (struct monitor_sandbox){.monitor = job->monitor,
                                        .handle = job->command->handle,
                                        .subnet = add->subnet.whole,
                                        .cut = add->cut,
                                        .wants_hints = add->wants_hints,
                                        .ledger_fd = fd_take(&job->message->fds[0])};
    memcpy(sandbox->host_ports, add->host_ports, sizeof sandbox->host_ports);
    list_init(&sandbox->calls);
    list_init(&sandbox->waiting_dialers);
    programs_init(&sandbox->programs, add->programs);
    requests_init(sandbox);
    asking_init(&sandbox->asking);
    task_init(&sandbox->log_window, &job->monitor->scheduler, on_log_window);
    dns_cache_init(&sandbox->dns_cache, &job->monitor->network);
    monitor_begin_writing(job->monitor);
    bool loaded = sandbox_load(sandbox, job);
    monitor_end_writing(job->monitor);
    if (loaded)
        job->sandbox = sandbox;
    else
        sandbox_free(sandbox);
    return loaded;
}

static bool do_remove(struct monitor_job *job)
{
    hashmap_remove(&job->monitor->sandboxes, handle_key(&job->sandbox->handle));
    sandbox_remove(job->sandbox);
    job->sandbox = NULL;
    return true;
}

static bool do_nothing(struct monitor_job *job UNUSED)
{
    return true;
}

static bool do_log(struct monitor_job *job)
{
    log_writer_open(&job->monitor->log, job->message->fd_count ? fd_take(job->message->fds) : -1,
                    job->command->torn);
    return true;
}

static bool do_network(struct monitor_job *job)
{
    return host_net_update(&job->monitor->network, &job->command->network, job->message->fds[0],
                           job->message->fds[1], &job->error);
}

static bool do_parent(struct monitor_job *job)
{
    return host_net_set_parent(&job->monitor->network, &job->command->parent, &job->error);
}

static bool do_policy(struct monitor_job *job)
{
    return set_policy(job->sandbox, job->message->fds, job->message->fd_count, &job->error);
}

static bool do_cut(struct monitor_job *job)
{
    job->sandbox->cut = job->command->cut;
    job->sandbox->log.ledger.cut &= job->command->cut;
    return true;
}

static bool do_record(struct monitor_job *job)
{
    const struct record_command *record = &job->command->record;
    return sandbox_log_fields(&job->sandbox->log, record->event, record->time_ms, record->fields) ||
           error_set(&job->error, "too many records are waiting for the log");
}

/* nftables knows only its sets. The policy can say more, such as that a deny rule covers it. */
static struct verdict packet_verdict(const struct policy *policy, const struct destination *to,
                                     const struct packet_command *packet)
{
    struct verdict verdict = policy_judge_connection(policy, to);
    bool denied = !verdict_passes(verdict);
    if (packet->match == REFUSAL_METADATA || (denied && verdict.reason == REASON_METADATA))
        return verdict_deny(REASON_METADATA);
    if (packet->match == REFUSAL_INTERNAL && to->host.address.version)
        return verdict_deny(REASON_INTERNAL);
    if (strcmp(packet->protocol, "tcp") != 0)
        return verdict_deny(REASON_UNSUPPORTED);
    return denied ? verdict : verdict_deny(REASON_NO_RULE);
}

static bool do_packet(struct monitor_job *job)
{
    struct monitor_sandbox *sandbox = job->sandbox;
    const struct packet_command *packet = &job->command->packet;
    struct log_decision decision = {
        .to = {.port = packet->to.port, .protocol = protocol_of_port(packet->to.port)},
        .count = packet->count,
        .process = packet->process.pid ? &packet->process : NULL};
    if (!fake_ips_find(&sandbox->fake_ips, &packet->to.address, &decision.to.host))
        host_from_address(&packet->to.address, &decision.to.host);
    decision.verdict = packet_verdict(sandbox->policy, &decision.to, packet);
    /* A connection to a closed port has the same record whether nftables or a proxy refused it. */
    if (packet->match == REFUSAL_PORT) {
        decision.event = EVENT_CONNECT;
        decision.flow = ++sandbox->traffic->flows;
        if (decision.to.host.address.version &&
            range_contains(&sandbox->subnet, &packet->to.address)) {
            decision.verdict = verdict_deny(REASON_NO_RULE);
            decision.detail = "no look-up gave this address";
        }
    } else {
        decision.event = EVENT_PACKET;
        decision.address = packet->to.address;
        decision.packet_protocol = packet->protocol;
    }
    monitor_log_decision(sandbox, &decision);
    return true;
}

static bool do_process(struct monitor_job *job)
{
    programs_take_answer(&job->sandbox->programs, &job->command->process);
    task_schedule(&job->sandbox->held.release);
    return true;
}

static bool do_proxy(struct monitor_job *job)
{
    requests_detach_proxy(job->sandbox);
    requests_attach_proxy(job->sandbox, fd_take(&job->message->fds[0]));
    return true;
}

static bool do_answer(struct monitor_job *job)
{
    asking_take_answer(job->sandbox, &job->command->answer);
    return true;
}

static bool do_settle(struct monitor_job *job)
{
    settle(job->sandbox);
    return true;
}

static const struct {
    bool (*perform)(struct monitor_job *job);
    size_t fds_least;
    bool needs_sandbox;
    bool is_vital; /* going on without it would mean judging by stale facts, or a stale log */
} handlers[COMMAND_TYPE_COUNT] = {
    [COMMAND_PING] = {do_nothing, 0, false, false},
    [COMMAND_FLUSH] = {do_nothing, 0, false, false},
    [COMMAND_LOG] = {do_log, 0, false, true},
    [COMMAND_NETWORK] = {do_network, 2, false, true},
    [COMMAND_PARENT] = {do_parent, 0, false, true},
    [COMMAND_ADD] = {do_add, 3, false, false},
    [COMMAND_POLICY] = {do_policy, 1, true, false},
    [COMMAND_CUT] = {do_cut, 0, true, false},
    [COMMAND_RECORD] = {do_record, 0, true, false},
    [COMMAND_PACKET] = {do_packet, 0, true, false},
    [COMMAND_PROCESS] = {do_process, 0, true, false},
    [COMMAND_PROXY] = {do_proxy, 1, true, false},
    [COMMAND_SETTLE] = {do_settle, 0, true, false},
    [COMMAND_ANSWER] = {do_answer, 0, true, false},
    [COMMAND_REMOVE] = {do_remove, 0, true, false},
};

static bool perform(struct monitor_job *job)
{
    enum command_type type = job->command->type;
    if (job->message->fds_lost)
        return error_set(&job->error, OUT_OF_DESCRIPTORS "; raise `ulimit -Hn`");
    if (!handlers[type].perform || job->message->fd_count < handlers[type].fds_least)
        return error_set(&job->error, "the monitor does not understand command %d", type);
    if (handlers[type].needs_sandbox && !job->sandbox)
        return error_set(&job->error, "the monitor has no such sandbox");
    return handlers[type].perform(job);
}

static void ack_free(struct command_ack *ack)
{
    task_cancel(&ack->task);
    log_wait_cancel(&ack->log_wait);
    list_remove(&ack->link);
    free(ack);
}

static void ack_run(struct task *task)
{
    struct command_ack *ack = CONTAINER_OF(task, struct command_ack, task);
    const char *trouble = log_writer_trouble(&ack->monitor->log);
    struct ipc_report report = {.type = REPORT_DONE, .ticket = ack->ticket};
    if (ack->log_wait.progress == LOG_FAILED)
        report.error = trouble ? trouble : "the sandbox has ended";
    monitor_report(ack->monitor, report);
    ack_free(ack);
}

/* Whoever waits for the answer may read the log or the ledger next, so both are written first. */
static bool acknowledge(struct monitor_job *job)
{
    struct monitor *monitor = job->monitor;
    const struct ipc_command *command = job->command;
    struct command_ack *ack = malloc(sizeof *ack);
    if (!ack)
        return error_memory(&job->error);
    *ack = (struct command_ack){.monitor = monitor, .ticket = command->ticket};
    list_append(&monitor->acks, &ack->link);
    task_init(&ack->task, &monitor->scheduler, ack_run);
    if (command->type == COMMAND_FLUSH)
        log_await_all(&ack->log_wait, &monitor->log, &ack->task);
    else if (command->type == COMMAND_RECORD && command->record.await_log)
        log_await_written(&ack->log_wait, job->sandbox->log.queue, &ack->task);
    else
        log_await_attempt(&ack->log_wait, &monitor->log, &ack->task);
    return true;
}

bool commands_on_message(void *owner, struct channel_message *message)
{
    struct ipc_command command;
    if (!ipc_command_decode(message->bytes, &command))
        return false;
    struct monitor_job job;
    job.monitor = owner;
    job.sandbox = hashmap_get(&job.monitor->sandboxes, handle_key(&command.handle));
    job.command = &command;
    job.message = message;
    bool done = perform(&job) && (!command.ticket || acknowledge(&job));
    if (job.sandbox)
        monitor_note_change(job.sandbox);
    if (!done && command.ticket)
        monitor_report(job.monitor, (struct ipc_report){.type = REPORT_DONE,
                                                        .ticket = command.ticket,
                                                        .error = job.error.message});
    if (!done && handlers[command.type].is_vital)
        warn_user("a monitor cannot go on: %s", job.error.message);
    return done || !handlers[command.type].is_vital;
}

void commands_finish(struct monitor *monitor)
{
    hashmap_free(&monitor->sandboxes, sandbox_remove);
    LIST_EACH (link, &monitor->acks)
        ack_free(CONTAINER_OF(link, struct command_ack, link));
}
