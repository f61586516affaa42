#include "supervisor/sandbox/monitoring.h"

#include "audit/record_json.h"
#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/warn_nonblock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* How many monitors may be lost, or fail to start, before a record is given up. */
#define RECORD_LOSSES_MAX 3

struct pending_record {
    struct list link;
    struct sandbox *sandbox;
    struct record_command command;
    struct waitgroup sending, *waiter;
    unsigned losses;
    char fields[];
};

struct pending_add {
    struct waitgroup sending, *waiter;
    struct sandbox *sandbox;
};

void monitoring_send(struct sandbox *sandbox, struct ipc_command *command, struct child_call call)
{
    command->handle = sandbox->handle;
    if (sandbox->monitored)
        child_send(sandbox->monitor->child, command, call);
}

static bool render_identity(const struct sandbox *sandbox, struct buffer *identity,
                            struct error *error)
{
    return record_identity(identity, sandbox->name, sandbox->identity.id, sandbox->identity.labels,
                           error);
}

static bool open_traffic(struct sandbox *sandbox, struct error *error)
{
    if (sandbox->traffic)
        return true;
    CLEANUP(fd_close) int fd = shared_state_create(sizeof *sandbox->traffic, error);
    if (fd < 0 || !(sandbox->traffic = shared_state_map(fd, sizeof *sandbox->traffic, error)))
        return false;
    struct ledger saved =
        sandbox->resets_counts ? (struct ledger){0} : ledger_read(sandbox->ledger);
    *sandbox->traffic = (struct traffic_counters){.flows = saved.flows,
                                                  .bytes_out = saved.bytes_out,
                                                  .bytes_in = saved.bytes_in,
                                                  .last_request = saved.last_request};
    sandbox->traffic_fd = fd_take(&fd);
    return true;
}

static void on_added(struct waitgroup *sending)
{
    struct pending_add *pending = CONTAINER_OF(sending, struct pending_add, sending);
    struct sandbox *sandbox = pending->sandbox;
    if (sending->failed) {
        sandbox->monitored = false;
        proxy_handle_update(sandbox);
        waitgroup_fail(pending->waiter, &sending->error);
        if (sandbox->phase == SANDBOX_RUNNING)
            warn_nonblock("%s has no network until it is reloaded: %s", sandbox->name,
                          sending->error.message);
    } else if (!sending->interrupted) {
        sandbox->resets_counts = false;
    }
    waitgroup_done(pending->waiter);
    sandbox_release(sandbox);
    free(pending);
}

static bool add_to_monitor(struct sandbox *sandbox, struct waitgroup *waiter, struct error *error)
{
    CLEANUP(buffer_free) struct buffer identity = BUFFER(RECORD_IDENTITY_MAX);
    if (!render_identity(sandbox, &identity, error) || !open_traffic(sandbox, error))
        return false;
    struct pending_add *pending = malloc(sizeof *pending);
    if (!pending)
        return error_memory(error);
    struct ipc_command command = {.type = COMMAND_ADD,
                                  .add = {.identity = buffer_text(&identity),
                                          .subnet = sandbox->plan,
                                          .programs = process_search_mode(sandbox),
                                          .wants_hints = sandbox->hooks->hint != NULL,
                                          .cut = sandbox->cut,
                                          .reset = sandbox->resets_counts}};
    memcpy(command.add.host_ports, sandbox->host_ports, sizeof sandbox->host_ports);
    int fds[2 + LAYER_COUNT] = {sandbox->ledger, sandbox->traffic_fd};
    size_t fd_count = 2 + policy_stack_fds(&sandbox->stack, &fds[2]);
    pending->sandbox = sandbox_retain(sandbox);
    pending->waiter = waitgroup_add(waiter);
    waitgroup_begin(&pending->sending, on_added);
    sandbox->monitored = true;
    monitoring_send(sandbox, &command,
                    (struct child_call){ANSWER_CHECKED, &pending->sending, fds, fd_count});
    waitgroup_done(&pending->sending);
    proxy_handle_update(sandbox);
    return true;
}

/* `error` is NULL if the monitor has the record. */
static void record_finish(struct pending_record *record, const struct error *error)
{
    struct waitgroup *waiter = record->waiter;
    if (error && record->command.await_log)
        waitgroup_fail(waiter, error);
    else if (error)
        warn_nonblock("a %s record of %s is lost: %s", log_event_name(record->command.event),
                      record->sandbox->name, error->message);
    list_remove(&record->link);
    sandbox_release(record->sandbox);
    free(record);
    waitgroup_done(waiter);
}

static void on_record_sent(struct waitgroup *sending)
{
    struct pending_record *record = CONTAINER_OF(sending, struct pending_record, sending);
    struct error error = sending->error;
    if (sending->failed && record->command.await_log)
        log_file_explain(record->sandbox->supervisor->log_file, &error);
    /* An interrupted record stays on the list, for the next monitor. */
    if (sending->failed || !sending->interrupted)
        record_finish(record, sending->failed ? &error : NULL);
    else if (!list_linked(&record->link))
        record_finish(record, (error_set(&error, "its monitor was lost"), &error));
}

static void record_send(struct pending_record *record)
{
    struct sandbox *sandbox = record->sandbox;
    struct error error;
    if (!child_pid(sandbox->monitor->child))
        return;
    if (!sandbox->monitored && !add_to_monitor(sandbox, record->waiter, &error)) {
        record_finish(record, &error);
        return;
    }
    waitgroup_begin(&record->sending, on_record_sent);
    monitoring_send(
        sandbox, &(struct ipc_command){.type = COMMAND_RECORD, .record = record->command},
        (struct child_call){.answer = record->command.await_log ? ANSWER_FROM_LOG : ANSWER_CHECKED,
                            .waitgroup = &record->sending});
    waitgroup_done(&record->sending);
}

static void record_queue(struct pending_record *record)
{
    list_append(&record->sandbox->records, &record->link);
    record_send(record);
}

static void queue_next_records(struct sandbox *sandbox)
{
    for (struct list *link; !sandbox->between_jobs && (link = list_pop(&sandbox->next_records));)
        record_queue(CONTAINER_OF(link, struct pending_record, link));
}

void monitoring_record(struct sandbox *sandbox, enum log_event event, json_t *fields,
                       bool await_log, struct waitgroup *waitgroup)
{
    CLEANUP(json_release) json_t *taken = fields;
    CLEANUP(buffer_free) struct buffer identity = BUFFER(RECORD_IDENTITY_MAX);
    CLEANUP(buffer_free) struct buffer line = BUFFER(8 * RECORD_LINE_MAX);
    struct text rendered = {0};
    sandbox->between_jobs &= event != EVENT_START;
    struct error error;
    struct pending_record *record =
        taken && render_identity(sandbox, &identity, &error) &&
                record_render_fields(&line, buffer_text(&identity), taken, &rendered)
            ? malloc(sizeof *record + rendered.length)
            : NULL;
    if (!record) {
        error_memory(&error);
        warn_nonblock("a %s record of %s is lost: %s", log_event_name(event), sandbox->name,
                      error.message);
        waitgroup_fail(await_log ? waitgroup : NULL, &error);
        queue_next_records(sandbox);
        return;
    }
    *record = (struct pending_record){
        .sandbox = sandbox_retain(sandbox),
        .command = {event, clock_wall_ms(), {record->fields, rendered.length}, await_log},
        .waiter = waitgroup_add(waitgroup)};
    memcpy(record->fields, rendered.data, rendered.length);
    list_append(&sandbox->next_records, &record->link);
    if (event == EVENT_START)
        record_queue(record);
    queue_next_records(sandbox);
}

/* Also retries a sandbox whose start failed. */
static void restore(struct sandbox *sandbox)
{
    struct error error;
    if (sandbox->phase != SANDBOX_RUNNING || !child_pid(sandbox->monitor->child))
        return;
    if (!sandbox->monitored && !add_to_monitor(sandbox, NULL, &error))
        warn_nonblock("%s has no network until it is reloaded: %s", sandbox->name, error.message);
    else if (sandbox->kind != SANDBOX_RUN && !sandbox->supervisor->stopping)
        proxy_handle_enable(sandbox, NULL);
}

void monitoring_send_policy(struct sandbox *sandbox, struct waitgroup *waitgroup)
{
    /* During `assign` the stack is the next job's, and the last job's proxy may still be running.
     */
    if (sandbox->next_identity.labels)
        return;
    int fds[LAYER_COUNT];
    size_t fd_count = policy_stack_fds(&sandbox->stack, fds);
    monitoring_send(sandbox, &(struct ipc_command){.type = COMMAND_POLICY},
                    (struct child_call){ANSWER_REQUIRED, waitgroup, fds, fd_count});
    proxy_handle_send_policy(sandbox, waitgroup);
    questions_review(sandbox);
    restore(sandbox);
}

void monitoring_send_cut(struct sandbox *sandbox, struct waitgroup *waitgroup)
{
    proxy_handle_follow_cut(sandbox, waitgroup);
    monitoring_send(sandbox, &(struct ipc_command){.type = COMMAND_CUT, .cut = sandbox->cut},
                    (struct child_call){.answer = ANSWER_REQUIRED, .waitgroup = waitgroup});
    questions_review(sandbox);
}

/*
 * Adds `losses` lost monitors to each unwritten record's count, and drops the records that reach
 * RECORD_LOSSES_MAX.
 */
static void count_losses(struct sandbox *sandbox, unsigned losses)
{
    struct list given_up;
    struct error error;
    error_set(&error, "no monitor process is running; 'postern doctor' may say why");
    list_init(&given_up);
    LIST_EACH (link, &sandbox->records) {
        struct pending_record *record = CONTAINER_OF(link, struct pending_record, link);
        if ((record->losses += losses) < RECORD_LOSSES_MAX)
            continue;
        if (record->sending.holds)
            list_remove(link);
        else
            list_append(&given_up, link);
    }
    for (struct list *link; (link = list_pop(&given_up));)
        record_finish(CONTAINER_OF(link, struct pending_record, link), &error);
}

void monitoring_remove(struct sandbox *sandbox, bool renewing)
{
    monitoring_send(sandbox, &(struct ipc_command){.type = COMMAND_REMOVE}, (struct child_call){0});
    sandbox->monitored = false;
    sandbox->resets_counts = true;
    /* Not zeroed, as the monitor may yet copy the counts to the ledger. */
    if (sandbox->traffic)
        munmap(sandbox->traffic, sizeof *sandbox->traffic);
    sandbox->traffic = NULL;
    fd_close(&sandbox->traffic_fd);
    if (!renewing)
        count_losses(sandbox, RECORD_LOSSES_MAX);
}

bool monitoring_is_online(const struct sandbox *sandbox)
{
    return sandbox->monitored && (sandbox->proxy.enabled || sandbox->supervisor->stopping);
}

struct ledger monitoring_totals(const struct sandbox *sandbox)
{
    struct ledger totals =
        sandbox->resets_counts ? (struct ledger){0} : ledger_read(sandbox->ledger);
    totals.flows_open = 0;
    if (sandbox->traffic)
        ledger_take_traffic(&totals, sandbox->traffic);
    return totals;
}

static void note_cut(struct sandbox *sandbox)
{
    if (sandbox->cut)
        return;
    sandbox->cut = true;
    sandbox->cut_us = clock_monotonic_us();
    /*
     * The cut is sent to the monitor too, because an earlier `resume` may still be on its way
     * there.
     */
    monitoring_send_cut(sandbox, NULL);
    sandbox_save(sandbox, NULL);
}

void monitoring_recover_cut(struct sandbox *sandbox)
{
    if (ledger_read(sandbox->ledger).cut)
        note_cut(sandbox);
}

void monitoring_on_restart(struct sandbox *sandbox)
{
    sandbox_retain(sandbox);
    restore(sandbox);
    LIST_EACH (link, &sandbox->records)
        record_send(CONTAINER_OF(link, struct pending_record, link));
    sandbox_release(sandbox);
}

void monitoring_on_loss(struct sandbox *sandbox)
{
    sandbox_retain(sandbox);
    sandbox->monitored = false;
    proxy_handle_update(sandbox);
    questions_drop_waits(sandbox);
    monitoring_recover_cut(sandbox);
    count_losses(sandbox, 1);
    sandbox_release(sandbox);
}

void monitoring_on_report(struct sandbox *sandbox, const struct ipc_report *report)
{
    if (report->type == REPORT_CUT)
        note_cut(sandbox);
    else if (report->type == REPORT_BAD_PROXY)
        proxy_handle_kill(sandbox, report->error ? report->error : "its monitor refused it");
    else if (report->type == REPORT_SEARCH)
        process_search_add(sandbox, &report->socket);
    else if (report->type == REPORT_ASK || report->type == REPORT_WAIT_ENDED)
        questions_on_report(sandbox, report);
    else if (report->type == REPORT_HINT && sandbox->hooks->hint)
        sandbox->hooks->hint(sandbox, &report->hint);
}
