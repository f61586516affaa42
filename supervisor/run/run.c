#include "supervisor/run/run.h"

#include "audit/state_dir.h"
#include "base/clock.h"
#include "base/random.h"
#include "netns-setup/workload/workload.h"
#include "rules/lint.h"
#include "supervisor/files/files.h"
#include "supervisor/run/hints.h"
#include "supervisor/run/learn_child.h"
#include "supervisor/run/setup.h"

/* Time to deliver what the workload sent just before it exited. */
#define DRAIN_SECONDS 1.0

static void supervise(struct run *run)
{
    if (supervisor_turn(&run->supervisor, &run->workload_alive, run->settings->timeout))
        return;
    workload_kill(run->workload);
    supervisor_turn(&run->supervisor, &run->workload_alive, 0);
    run->timed_out = true;
    run->status = RUN_TIMED_OUT;
    error_set(&run->failure, "the command was killed when its --timeout ran out");
}

static bool end_sandbox(struct run *run, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    supervisor->stopping = true;
    publisher_free(run->publisher);
    run->publisher = NULL;
    if (!run->sandbox)
        return true;
    waitgroup_begin(&run->drain, NULL);
    sandbox_drain(run->sandbox, true, &run->drain);
    waitgroup_done(&run->drain);
    supervisor_turn(supervisor, &run->drain.holds, DRAIN_SECONDS);

    struct waitgroup job;
    waitgroup_begin(&job, NULL);
    sandbox_end(
        run->sandbox,
        json_pack("{si ss*}", "exit_status", run->status, "why", run->timed_out ? "timeout" : NULL),
        &job);
    if (!supervisor_finish(supervisor, &job, error))
        return false;
    bool flushed = !run->started || supervisor_flush_log(supervisor, error);
    monitors_dismiss(&supervisor->monitors);
    return flushed;
}

static void report(struct run *run)
{
    struct error error;
    if (run->failure.message[0])
        warn_user("%s", run->failure.message);
    if (!run->started)
        return;
    if (run->hints)
        hints_close(run->hints, &run->totals, run_log_file(run));
    bool ran = run->timed_out || !run->failure.message[0];
    if (run->learn_target && ran &&
        !learn_from_run(run->learn_target, run->log.text, run->id, run->settings->quiet, &error)) {
        warn_user("%s", error.message);
        run->status = run->status ? run->status : WORKLOAD_SETUP_FAILED;
    }
}

/* For --fail-on-deny. The totals are complete only if the sandbox was ended properly. */
static int denial_status(const struct run *run, bool totals_complete)
{
    if (run->totals.denied) {
        warn_user(
            "the command succeeded, but --fail-on-deny makes the exit status %d after a denial",
            RUN_DENIED);
        return RUN_DENIED;
    }
    if (!totals_complete)
        warn_user("--fail-on-deny cannot tell whether anything was denied");
    return totals_complete ? 0 : WORKLOAD_SETUP_FAILED;
}

static void run_free(struct run *run)
{
    ca_helper_close(&run->ca_helper);
    control_close(&run->control);
    hints_free(run->hints);
    trust_free(&run->trust);
    if (run->learn_target)
        learn_target_free(run->learn_target);
    if (run->workload)
        workload_free(run->workload);
    supervisor_close(&run->supervisor);
    state_unlock_file(run->log_lock);
}

static void on_lint_warning(void *hints, const char *warning)
{
    hints_warn(hints, warning);
}

int run_main(struct run_settings *settings)
{
    struct run run = {.settings = settings, .began_us = clock_monotonic_us()};
    struct error error;
    supervisor_init(&run.supervisor, &settings->shared);
    random_hex(run.id, sizeof run.id);
    if (setup_before_start(&run, &error)) {
        setup_after_start(&run);
        if (run.hints)
            policy_lint_for_run(run.supervisor.base.policy, on_lint_warning, run.hints);
        supervise(&run);
    } else {
        run.started = false;
        run.status = WORKLOAD_SETUP_FAILED;
        if (!run.failure.message[0])
            run.failure = error;
    }
    bool ended = end_sandbox(&run, &error);
    if (!ended)
        warn_user("%s", error.message);
    report(&run);
    if (settings->fail_on_deny && run.status == 0)
        run.status = denial_status(&run, ended);
    run_free(&run);
    return files_finish(run.files) || run.status ? run.status : WORKLOAD_SETUP_FAILED;
}
