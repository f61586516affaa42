#include "supervisor/sandbox/monitoring.h"

#include "audit/record_json.h"
#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/warn_nonblock.h"

#include <stdlib.h>
#include <string.h>

/* How many monitors may be lost, or fail to start, before a record is given up. */
#define RECORD_LOSSES_MAX 3

struct pending_record {
    struct list link;
    struct tenant *tenant;
    struct record_command command;
    struct waitgroup sending, *waiter;
    unsigned losses;
    char fields[];
};

struct pending_add {
    struct waitgroup sending, *waiter;
    struct tenant *tenant;
};

void monitoring_send(struct tenant *tenant, struct ipc_command *command, struct child_call call)
{
    command->handle = tenant->handle;
    if (tenant->monitored)
        child_send(tenant->monitor->child, command, call);
}

static bool render_identity(const struct tenant *tenant, struct buffer *identity,
                            struct error *error)
{
    return record_identity(identity, tenant->name, tenant->identity.id, tenant->identity.labels,
                           error);
}

static bool open_traffic(struct tenant *tenant, struct error *error)
{
    if (tenant->traffic)
        return true;
    CLEANUP(fd_close) int fd = shared_state_create(sizeof *tenant->traffic, error);
    if (fd < 0 || !(tenant->traffic = shared_state_map(fd, sizeof *tenant->traffic, error)))
        return false;
    struct ledger saved = ledger_read(tenant->ledger);
    *tenant->traffic = (struct traffic_counters){.flows = saved.flows,
                                                 .bytes_out = saved.bytes_out,
                                                 .bytes_in = saved.bytes_in,
                                                 .last_request = saved.last_request};
    tenant->traffic_fd = fd_take(&fd);
    return true;
}

static void on_added(struct waitgroup *sending)
{
    struct pending_add *pending = CONTAINER_OF(sending, struct pending_add, sending);
    struct tenant *tenant = pending->tenant;
    if (sending->failed) {
        tenant->monitored = false;
        proxy_handle_update(tenant);
        waitgroup_fail(pending->waiter, &sending->error);
        if (tenant->phase == TENANT_RUNNING)
            remark("%s has no network until it is reloaded: %s", tenant->name,
                   sending->error.message);
    } else if (!sending->interrupted) {
        tenant->resets_counts = false;
    }
    waitgroup_done(pending->waiter);
    tenant_release(tenant);
    free(pending);
}

static bool add_to_monitor(struct tenant *tenant, struct waitgroup *waiter, struct error *error)
{
    CLEANUP(buffer_free) struct buffer identity = BUFFER(RECORD_IDENTITY_MAX);
    if (!render_identity(tenant, &identity, error) || !open_traffic(tenant, error))
        return false;
    struct pending_add *pending = malloc(sizeof *pending);
    if (!pending)
        return error_memory(error);
    struct ipc_command command = {.type = COMMAND_ADD,
                                  .add = {.identity = buffer_text(&identity),
                                          .subnet = tenant->plan,
                                          .wants_hints = tenant->hooks->hint != NULL,
                                          .cut = tenant->cut,
                                          .reset = tenant->resets_counts}};
    memcpy(command.add.host_ports, tenant->host_ports, sizeof tenant->host_ports);
    int fds[2 + LEVEL_COUNT] = {tenant->ledger, tenant->traffic_fd};
    size_t fd_count = 2 + policy_stack_fds(&tenant->stack, &fds[2]);
    pending->tenant = tenant_retain(tenant);
    pending->waiter = waitgroup_add(waiter);
    waitgroup_begin(&pending->sending, on_added);
    tenant->monitored = true;
    monitoring_send(tenant, &command,
                    (struct child_call){ANSWER_CHECKED, &pending->sending, fds, fd_count});
    waitgroup_done(&pending->sending);
    proxy_handle_update(tenant);
    return true;
}

/* `error` is NULL if the monitor has the record. */
static void record_finish(struct pending_record *record, const struct error *error)
{
    struct waitgroup *waiter = record->waiter;
    if (error && record->command.await_log)
        waitgroup_fail(waiter, error);
    else if (error)
        remark("a %s record of %s is lost: %s", log_event_name(record->command.event),
               record->tenant->name, error->message);
    list_remove(&record->link);
    tenant_release(record->tenant);
    free(record);
    waitgroup_done(waiter);
}

static void on_record_sent(struct waitgroup *sending)
{
    struct pending_record *record = CONTAINER_OF(sending, struct pending_record, sending);
    struct error error = sending->error;
    if (sending->failed && record->command.await_log)
        logbook_explain(record->tenant->supervisor->logbook, &error);
    /* An interrupted record stays on the list, for the next monitor. */
    if (sending->failed || !sending->interrupted)
        record_finish(record, sending->failed ? &error : NULL);
    else if (!list_linked(&record->link))
        record_finish(record, (error_set(&error, "its monitor was lost"), &error));
}

static void record_send(struct pending_record *record)
{
    struct tenant *tenant = record->tenant;
    struct error error;
    if (!child_pid(tenant->monitor->child))
        return;
    if (!tenant->monitored && !add_to_monitor(tenant, record->waiter, &error)) {
        record_finish(record, &error);
        return;
    }
    waitgroup_begin(&record->sending, on_record_sent);
    monitoring_send(
        tenant, &(struct ipc_command){.type = COMMAND_RECORD, .record = record->command},
        (struct child_call){.answer = record->command.await_log ? ANSWER_FROM_LOG : ANSWER_CHECKED,
                            .waitgroup = &record->sending});
    waitgroup_done(&record->sending);
}

void monitoring_record(struct tenant *tenant, enum log_event event, json_t *fields, bool await_log,
                       struct waitgroup *waitgroup)
{
    CLEANUP(json_release) json_t *taken = fields;
    CLEANUP(buffer_free) struct buffer identity = BUFFER(RECORD_IDENTITY_MAX);
    CLEANUP(buffer_free) struct buffer line = BUFFER(8 * RECORD_LINE_MAX);
    struct text rendered = {0};
    struct error error;
    struct pending_record *record =
        taken && render_identity(tenant, &identity, &error) &&
                record_render_fields(&line, buffer_text(&identity), taken, &rendered)
            ? malloc(sizeof *record + rendered.length)
            : NULL;
    if (!record) {
        error_memory(&error);
        remark("a %s record of %s is lost: %s", log_event_name(event), tenant->name, error.message);
        waitgroup_fail(await_log ? waitgroup : NULL, &error);
        return;
    }
    *record = (struct pending_record){
        .tenant = tenant_retain(tenant),
        .command = {event, clock_wall_ms(), {record->fields, rendered.length}, await_log},
        .waiter = waitgroup_add(waitgroup)};
    memcpy(record->fields, rendered.data, rendered.length);
    list_append(&tenant->records, &record->link);
    record_send(record);
}

/* Also a second try for a sandbox whose start failed. */
static void restore(struct tenant *tenant)
{
    struct error error;
    if (tenant->phase != TENANT_RUNNING || !child_pid(tenant->monitor->child))
        return;
    if (!tenant->monitored && !add_to_monitor(tenant, NULL, &error))
        remark("%s has no network until it is reloaded: %s", tenant->name, error.message);
    else if (tenant->kind != TENANT_RUN && !tenant->supervisor->stopping)
        proxy_handle_enable(tenant, NULL);
}

void monitoring_send_policy(struct tenant *tenant, struct waitgroup *waitgroup)
{
    int fds[LEVEL_COUNT];
    size_t fd_count = policy_stack_fds(&tenant->stack, fds);
    monitoring_send(tenant, &(struct ipc_command){.type = COMMAND_POLICY},
                    (struct child_call){ANSWER_REQUIRED, waitgroup, fds, fd_count});
    proxy_handle_send_policy(tenant, waitgroup);
    restore(tenant);
}

void monitoring_send_cut(struct tenant *tenant, struct waitgroup *waitgroup)
{
    proxy_handle_follow_cut(tenant, waitgroup);
    monitoring_send(tenant, &(struct ipc_command){.type = COMMAND_CUT, .cut = tenant->cut},
                    (struct child_call){.answer = ANSWER_REQUIRED, .waitgroup = waitgroup});
}

/* Gives up the records that no monitor has, if `losses` more monitors are too many for them. */
static void count_losses(struct tenant *tenant, unsigned losses)
{
    struct list given_up;
    struct error error;
    error_set(&error, "no monitor process is running; 'postern doctor' may say why");
    list_init(&given_up);
    LIST_EACH (link, &tenant->records) {
        struct pending_record *record = CONTAINER_OF(link, struct pending_record, link);
        if ((record->losses += losses) < RECORD_LOSSES_MAX)
            continue;
        if (record->sending.holds)
            list_remove(link);
        else
            list_append(&given_up, link);
    }
    while (!list_empty(&given_up))
        record_finish(CONTAINER_OF(given_up.next, struct pending_record, link), &error);
}

void monitoring_remove(struct tenant *tenant, bool renewing)
{
    monitoring_send(tenant, &(struct ipc_command){.type = COMMAND_REMOVE}, (struct child_call){0});
    tenant->monitored = false;
    tenant->resets_counts = true;
    if (tenant->traffic)
        *tenant->traffic = (struct traffic_counters){0};
    if (!renewing)
        count_losses(tenant, RECORD_LOSSES_MAX);
}

bool monitoring_is_online(const struct tenant *tenant)
{
    return tenant->monitored && (tenant->proxy.enabled || tenant->supervisor->stopping);
}

struct ledger monitoring_totals(const struct tenant *tenant)
{
    struct ledger totals = tenant->resets_counts ? (struct ledger){0} : ledger_read(tenant->ledger);
    totals.flows_open = 0;
    if (tenant->traffic)
        ledger_take_traffic(&totals, tenant->traffic);
    return totals;
}

static void note_cut(struct tenant *tenant)
{
    if (tenant->cut)
        return;
    tenant->cut = true;
    /* Also to the monitor, as a `resume` may be on its way there. */
    monitoring_send_cut(tenant, NULL);
    swap_save(tenant, NULL);
}

void monitoring_recover_cut(struct tenant *tenant)
{
    if (ledger_read(tenant->ledger).cut)
        note_cut(tenant);
}

void monitoring_on_restart(struct tenant *tenant)
{
    tenant_retain(tenant);
    restore(tenant);
    LIST_EACH (link, &tenant->records)
        record_send(CONTAINER_OF(link, struct pending_record, link));
    tenant_release(tenant);
}

void monitoring_on_loss(struct tenant *tenant)
{
    tenant_retain(tenant);
    tenant->monitored = false;
    proxy_handle_update(tenant);
    monitoring_recover_cut(tenant);
    count_losses(tenant, 1);
    tenant_release(tenant);
}

void monitoring_on_report(struct tenant *tenant, const struct ipc_report *report)
{
    if (report->type == REPORT_CUT)
        note_cut(tenant);
    else if (report->type == REPORT_BAD_PROXY)
        proxy_handle_kill(tenant, report->error ? report->error : "its monitor refused it");
    else if (report->type == REPORT_HINT && tenant->hooks->hint)
        tenant->hooks->hint(tenant, &report->hint);
}
