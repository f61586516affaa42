#include "supervisor/supervisor.h"

#include "base/file.h"
#include "certs/ca.h"
#include "certs/ca_bundle.h"
#include "supervisor/host/network.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/handoff.h"
#include "supervisor/warn_nonblock.h"

#include <signal.h>
#include <string.h>

#define LOG_CHECK_SECONDS 1

static void on_restarted(void *owner, struct keeper *keeper)
{
    struct supervisor *supervisor = owner;
    pool_rebrief(&supervisor->pool, keeper);
    LIST_EACH (link, &supervisor->tenants)
        if (tenant_of(link)->member->keeper == keeper)
            custody_restore(tenant_of(link));
}

static void on_ended(void *owner, struct keeper *keeper, const char *why)
{
    struct supervisor *supervisor = owner;
    remark("a proxy process ended (%s) and its connections with it; starting another", why);
    LIST_EACH (link, &supervisor->tenants)
        if (tenant_of(link)->member->keeper == keeper)
            custody_regain(tenant_of(link));
}

static void report_log_state(const struct keeper *keeper, const char *why)
{
    if (!keeper_status(keeper).log_blocked)
        remark("the log can be written again");
    else
        remark("cannot write the log (%.200s); no new traffic is allowed until that is mended",
               why ? why : "");
}

static void on_message(void *owner, struct keeper *keeper, const struct channel_message *message)
{
    if (strcmp(message->type, "log-state") == 0) {
        report_log_state(keeper, json_member_string(message->body, "error"));
        return;
    }
    struct tenant *tenant = tenant_by_handle(owner, json_member_number(message->body, "handle"));
    if (tenant && tenant->member->keeper == keeper)
        custody_hear(tenant, message);
}

static const struct keeper_handlers handlers = {on_restarted, on_ended, on_message};

void supervisor_init(struct supervisor *supervisor, const struct settings *settings)
{
    *supervisor = (struct supervisor){.settings = settings};
    list_init(&supervisor->tenants);
    (void)getrlimit(RLIMIT_NOFILE, &supervisor->descriptor_limit);
    rlim_t most = supervisor->descriptor_limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

bool supervisor_open(struct supervisor *supervisor, struct worker_process *first,
                     struct error *error)
{
    supervisor->loop = ev_loop_new(EVFLAG_NOENV | EVFLAG_NOTIMERFD | EVBACKEND_EPOLL);
    job_queue_init(&supervisor->changes, supervisor->loop);
    job_queue_init(&supervisor->saves, supervisor->loop);
    job_queue_init(&supervisor->log_jobs, supervisor->loop);
    remarks_open(supervisor->loop);
    if (supervisor->loop)
        return pool_add(&supervisor->pool, supervisor->loop, first, &handlers, supervisor, error);
    error_system(error, "cannot make an event loop");
    worker_process_reap(first, 0);
    return false;
}

bool supervisor_add_worker(struct supervisor *supervisor, struct error *error)
{
    struct worker_process process;
    return worker_process_spawn(&process, error) &&
           pool_add(&supervisor->pool, supervisor->loop, &process, &handlers, supervisor, error);
}

static bool brief_log(struct supervisor *supervisor, struct error *error)
{
    int fd = logbook_fd(supervisor->logbook);
    return pool_brief(&supervisor->pool, BRIEFING_LOG, json_pack("{ss}", "type", "log"), &fd, 1,
                      error);
}

static bool brief_parent(struct supervisor *supervisor, struct error *error)
{
    if (!supervisor->settings->parent.url)
        return true;
    json_t *message = parent_message(&supervisor->settings->parent, error);
    return message && pool_brief(&supervisor->pool, BRIEFING_PARENT, message, NULL, 0, error);
}

static void on_log_check(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    supervisor_check_log(CONTAINER_OF(timer, struct supervisor, log_check), NULL);
}

bool supervisor_brief(struct supervisor *supervisor, json_t *listeners, struct error *error)
{
    ev_timer_init(&supervisor->log_check, on_log_check, LOG_CHECK_SECONDS, LOG_CHECK_SECONDS);
    ev_timer_start(supervisor->loop, &supervisor->log_check);
    if (!brief_log(supervisor, error))
        return false;
    supervisor->network = host_network_watch(supervisor->loop, &supervisor->pool,
                                             supervisor->settings->resolvers, listeners, error);
    return supervisor->network && brief_parent(supervisor, error);
}

bool supervisor_brief_roots(struct supervisor *supervisor, struct text roots, struct error *error)
{
    CLEANUP(fd_close) int roots_blob = blob_make(roots, error);
    const struct ca *authority = supervisor->authority;
    CLEANUP(fd_close) int key_blob = authority ? blob_make(ca_export(authority), error) : -1;
    return roots_blob >= 0 && (!authority || key_blob >= 0) &&
           pool_brief(&supervisor->pool, BRIEFING_TRUST, json_pack("{ss}", "type", "trust"),
                      (int[]){roots_blob, key_blob}, authority ? 2 : 1, error);
}

bool supervisor_brief_trust(struct supervisor *supervisor, struct error *error)
{
    CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
    return trust_gather_roots(supervisor->settings->upstream_cas, &roots, error) &&
           supervisor_brief_roots(supervisor, buffer_text(&roots), error);
}

bool supervisor_reopen_log(struct supervisor *supervisor, struct error *error)
{
    /* A run's command may have put something else at the path. */
    if (!logbook_reopen(supervisor->logbook, supervisor->is_run, error))
        return false;
    supervisor->log_missing = !brief_log(supervisor, error);
    return !supervisor->log_missing;
}

static void check_log(struct supervisor *supervisor)
{
    enum logbook_place place = logbook_place(supervisor->logbook);
    bool was_missing = supervisor->log_missing;
    struct error error;
    if (place == LOGBOOK_IN_PLACE && !was_missing)
        return;
    if (supervisor_reopen_log(supervisor, &error)) {
        remark("the log was renamed or deleted, so records now go to a new file at its path");
        return;
    }
    supervisor->log_missing = true;
    if (!was_missing)
        remark("the log was renamed or deleted: %s", error.message);
    /* Writing to a deleted file succeeds, and would allow traffic of which no record remains. */
    if (place == LOGBOOK_DELETED &&
        !(logbook_refuse_writes(supervisor->logbook) && brief_log(supervisor, &error)))
        remark("records are being lost, since they go to a deleted file");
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
    logbook_await(supervisor->logbook, &job);
    return supervisor_finish(supervisor, &job, error);
}

bool supervisor_is_healthy(const struct supervisor *supervisor, struct error *error)
{
    struct pool_status workers = pool_status(&supervisor->pool);
    if (supervisor->stopping)
        return error_set(error, "Postern is stopping");
    if (workers.running < supervisor->pool.count)
        return error_set(error, "a proxy process is being restarted");
    if (supervisor->log_missing)
        return error_set(error, "the log was renamed or deleted, and cannot be opened again");
    return !(workers.log_blocked || logbook_fault(supervisor->logbook)) ||
           error_set(error, "the log cannot be written");
}

void supervisor_close(struct supervisor *supervisor)
{
    INVARIANT(list_empty(&supervisor->tenants));
    if (supervisor->loop)
        ev_timer_stop(supervisor->loop, &supervisor->log_check);
    job_queue_close(&supervisor->log_jobs);
    job_queue_close(&supervisor->changes);
    job_queue_close(&supervisor->saves);
    remarks_close();
    pool_free(&supervisor->pool);
    host_network_free(supervisor->network);
    logbook_close(supervisor->logbook);
    ca_free(supervisor->authority);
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
