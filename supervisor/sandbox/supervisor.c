#include "supervisor/sandbox/supervisor.h"

#include "base/file.h"
#include "certs/root_files.h"
#include "ipc/child.h"
#include "supervisor/certs_loader.h"
#include "supervisor/host/ask_command.h"
#include "supervisor/host/network.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/renewal.h"
#include "supervisor/warn_nonblock.h"

#include <signal.h>

#define LOG_CHECK_SECONDS 1

static void on_monitor_restart(void *owner, struct monitor_handle *monitor)
{
    LIST_EACH (link, &((struct supervisor *)owner)->sandboxes)
        if (sandbox_of(link)->monitor == monitor)
            monitoring_on_restart(sandbox_of(link));
}

static void on_monitor_loss(void *owner, struct monitor_handle *monitor)
{
    LIST_EACH (link, &((struct supervisor *)owner)->sandboxes)
        if (sandbox_of(link)->monitor == monitor)
            monitoring_on_loss(sandbox_of(link));
}

static void on_monitor_report(void *owner, struct monitor_handle *monitor,
                              const struct ipc_report *report)
{
    struct sandbox *sandbox = sandbox_by_handle(owner, report->handle);
    if (sandbox && sandbox->monitor == monitor)
        monitoring_on_report(sandbox, report);
}

void supervisor_init(struct supervisor *supervisor, const struct settings *settings)
{
    *supervisor = (struct supervisor){.settings = settings, .proxy_program.fd = -1, .roots_fd = -1};
    list_init(&supervisor->sandboxes);
    list_init(&supervisor->questions);
    (void)getrlimit(RLIMIT_NOFILE, &supervisor->descriptor_limit);
    rlim_t most = supervisor->descriptor_limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

bool supervisor_open(struct supervisor *supervisor, size_t monitors, struct error *error)
{
    static const struct monitors_handlers handlers = {on_monitor_restart, on_monitor_loss,
                                                      on_monitor_report};
    if (!(supervisor->loop = event_loop_new()))
        return error_system(error, "cannot make an event loop");
    scheduler_start(&supervisor->scheduler, supervisor->loop, NULL);
    job_queue_init(&supervisor->changes, supervisor->loop);
    job_queue_init(&supervisor->saves, supervisor->loop);
    job_queue_init(&supervisor->log_jobs, supervisor->loop);
    job_queue_init(&supervisor->searches, supervisor->loop);
    warn_nonblock_open(supervisor->loop);
    task_init(&supervisor->start_ask_commands, &supervisor->scheduler, questions_start_commands);
    const char *program = supervisor->settings->ask_command;
    if (program && !(supervisor->ask_command = ask_command_new(program, error)))
        return false;
    return program_open(&supervisor->proxy_program, PROXY_PROGRAM, error) &&
           monitors_start(&supervisor->monitors, supervisor->loop, monitors, &handlers, supervisor,
                          error);
}

/* With `writable` false the monitors get no log, and so allow nothing. */
static bool send_log(struct supervisor *supervisor, bool writable, struct error *error)
{
    const struct log_file *log = supervisor->log_file;
    return monitors_configure(&supervisor->monitors, SETTING_LOG,
                              &(struct ipc_command){.type = COMMAND_LOG, .torn = log->sink.torn},
                              &log->sink.fd, writable, error);
}

static bool send_parent(struct supervisor *supervisor, struct error *error)
{
    struct ipc_command command = {.type = COMMAND_PARENT};
    return !supervisor->settings->parent.url ||
           (parent_load(&supervisor->parent, &supervisor->settings->parent, &command.parent,
                        error) &&
            monitors_configure(&supervisor->monitors, SETTING_PARENT, &command, NULL, 0, error));
}

static void on_log_check(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    supervisor_check_log(CONTAINER_OF(timer, struct supervisor, log_check), NULL);
}

bool supervisor_configure(struct supervisor *supervisor, json_t *listeners, struct error *error)
{
    ev_timer_init(&supervisor->log_check, on_log_check, LOG_CHECK_SECONDS, LOG_CHECK_SECONDS);
    ev_timer_start(supervisor->loop, &supervisor->log_check);
    if (!send_log(supervisor, true, error))
        return false;
    supervisor->network = host_network_watch(supervisor->loop, &supervisor->monitors,
                                             supervisor->settings->resolvers, listeners, error);
    return supervisor->network && send_parent(supervisor, error);
}

bool supervisor_load_certs(struct supervisor *supervisor, bool has_ca, struct error *error)
{
    return !(has_ca || supervisor->settings->upstream_cas[0]) ||
           (supervisor->certs = certs_load(error));
}

bool supervisor_set_roots(struct supervisor *supervisor, struct text roots, struct error *error)
{
    INVARIANT(supervisor->roots_fd < 0);
    supervisor->roots_fd = blob_make(roots, error);
    LIST_EACH (link, &supervisor->sandboxes)
        proxy_handle_send_roots(sandbox_of(link));
    return supervisor->roots_fd >= 0;
}

bool supervisor_load_roots(struct supervisor *supervisor, struct error *error)
{
    CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
    const char *const *extra_files = supervisor->settings->upstream_cas;
    return (supervisor->certs ? supervisor->certs->trust_gather_roots(extra_files, &roots, error)
                              : root_files_gather_pem(&roots, error)) &&
           supervisor_set_roots(supervisor, buffer_text(&roots), error);
}

bool supervisor_reopen_log(struct supervisor *supervisor, struct error *error)
{
    /* A run's command may have put something else at the path. */
    if (!log_file_reopen(supervisor->log_file, supervisor->is_run, error))
        return false;
    supervisor->log_missing = !send_log(supervisor, true, error);
    return !supervisor->log_missing;
}

static void check_log(struct supervisor *supervisor)
{
    enum log_file_place place = log_file_place(supervisor->log_file);
    bool was_missing = supervisor->log_missing;
    struct error error;
    if (place == LOG_FILE_IN_PLACE && !was_missing)
        return;
    if (supervisor_reopen_log(supervisor, &error)) {
        warn_nonblock(
            "the log was renamed or deleted, so records now go to a new file at its path");
        return;
    }
    supervisor->log_missing = true;
    if (!was_missing)
        warn_nonblock("the log was renamed or deleted: %s", error.message);
    /* Writing to a deleted file succeeds, and would allow traffic of which no record remains. */
    if (place == LOG_FILE_DELETED && !send_log(supervisor, false, &error))
        warn_nonblock("records are being lost, since they go to a deleted file");
}

static bool run_log_check(struct job *job, struct error *error UNUSED)
{
    check_log(CONTAINER_OF(job, struct supervisor, log_check_job));
    return true;
}

void supervisor_check_log(struct supervisor *supervisor, struct waitgroup *job)
{
    job_queue_add(&supervisor->log_jobs, &supervisor->log_check_job, run_log_check);
    job_await(&supervisor->log_check_job, job, "the log's disk does not answer");
}

bool supervisor_flush_log(struct supervisor *supervisor, struct error *error)
{
    struct waitgroup job;
    waitgroup_begin(&job, NULL);
    monitors_flush(&supervisor->monitors, &job);
    return supervisor_finish(supervisor, &job, error) ||
           log_file_explain(supervisor->log_file, error);
}

bool supervisor_is_healthy(const struct supervisor *supervisor, struct error *error)
{
    struct monitors_summary monitors = monitors_summarize(&supervisor->monitors);
    if (supervisor->stopping)
        return error_set(error, "Postern is stopping");
    if (monitors.running < supervisor->monitors.count)
        return error_set(error, "a monitor process is being restarted");
    if (supervisor->log_missing)
        return error_set(error, "the log was renamed or deleted, and cannot be opened again");
    return !monitors.log_blocked || error_set(error, "the log cannot be written");
}

void supervisor_close(struct supervisor *supervisor)
{
    INVARIANT(list_empty(&supervisor->sandboxes));
    if (supervisor->loop)
        ev_timer_stop(supervisor->loop, &supervisor->log_check);
    job_queue_close(&supervisor->searches);
    job_queue_close(&supervisor->log_jobs);
    job_queue_close(&supervisor->changes);
    job_queue_close(&supervisor->saves);
    renewal_free(&supervisor->renewal);
    monitors_free(&supervisor->monitors);
    ask_command_free(supervisor->ask_command);
    warn_nonblock_close();
    fd_close(&supervisor->proxy_program.fd);
    fd_close(&supervisor->roots_fd);
    parent_free(&supervisor->parent);
    host_network_free(supervisor->network);
    log_file_close(supervisor->log_file);
    if (supervisor->authority)
        supervisor->certs->ca_free(supervisor->authority);
    policy_stack_free(&supervisor->base);
    policy_layer_release(&supervisor->previous_base);
    json_decref(supervisor->variables);
    hashmap_free(&supervisor->by_name, NULL);
    hashmap_free(&supervisor->by_handle, NULL);
    if (supervisor->loop)
        ev_loop_destroy(supervisor->loop);
}

static void on_time_up(struct ev_loop *loop UNUSED, ev_timer *timer UNUSED, int events UNUSED)
{
}

bool supervisor_turn(struct supervisor *supervisor, const unsigned *count, double seconds)
{
    ev_timer limit;
    ev_timer_init(&limit, on_time_up, seconds, 0);
    ev_now_update(supervisor->loop);
    if (seconds > 0)
        ev_timer_start(supervisor->loop, &limit);
    while (*count && (seconds <= 0 || ev_is_active(&limit)))
        ev_run(supervisor->loop, EVRUN_ONCE);
    ev_timer_stop(supervisor->loop, &limit);
    return *count == 0;
}

bool supervisor_finish(struct supervisor *supervisor, struct waitgroup *job, struct error *error)
{
    waitgroup_done(job);
    supervisor_turn(supervisor, &job->holds, 0);
    if (job->failed)
        *error = job->error;
    return !job->failed;
}
