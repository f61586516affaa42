/*
 * Starts, renews and ends a sandbox. Each is a chain of asynchronous steps, which holds the
 * caller's waitgroup until the last.
 */
#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/reload.h"

#include <sys/utsname.h>

static struct sandbox *sandbox_of_step(struct waitgroup *step)
{
    return CONTAINER_OF(step, struct sandbox, step);
}

static void steps_done(struct sandbox *sandbox, const struct error *error)
{
    struct waitgroup *waiting = sandbox->waiting;
    sandbox->waiting = NULL;
    sandbox->phase = SANDBOX_RUNNING;
    sandbox->started_us = clock_monotonic_us();
    if (error)
        waitgroup_fail(waiting, error);
    waitgroup_done(waiting);
}

static void on_serving(struct waitgroup *step)
{
    struct sandbox *sandbox = sandbox_of_step(step);
    if (step->interrupted && sandbox->waiting)
        sandbox->waiting->interrupted = true;
    steps_done(sandbox, step->failed ? &step->error : NULL);
}

static void on_start_written(struct waitgroup *step)
{
    struct sandbox *sandbox = sandbox_of_step(step);
    if (step->failed) {
        steps_done(sandbox, &step->error);
        return;
    }
    waitgroup_begin(step, on_serving);
    proxy_handle_enable(sandbox, step);
    waitgroup_done(step);
}

static void begin(struct sandbox *sandbox, enum log_event event, json_t *fields)
{
    bool starts_cut = sandbox->supervisor->held && !sandbox->cut;
    sandbox->cut |= starts_cut;
    waitgroup_begin(&sandbox->step, on_start_written);
    monitoring_record(sandbox, event, fields, true, &sandbox->step);
    if (starts_cut) {
        change_log(sandbox, "cut", CALLER_NONE, json_pack("{ss}", "detail", "hold"));
        sandbox_save(sandbox, NULL);
    }
    waitgroup_done(&sandbox->step);
}

json_t *sandbox_start_fields(const struct sandbox *sandbox)
{
    struct utsname system = {0};
    (void)uname(&system);
    const struct policy *policy = sandbox->stack.policy;
    return json_pack("{so ss sb ss}", "node", json_lenient_string(text_of(system.nodename)), "mode",
                     policy_mode_name(policy_mode(policy)), "inspect", policy_inspects_all(policy),
                     "policy_sha256", sandbox->stack.digest.hex);
}

void sandbox_start(struct sandbox *sandbox, enum log_event event, json_t *fields,
                   struct waitgroup *job)
{
    INVARIANT(sandbox->phase == SANDBOX_NEW);
    sandbox->phase = SANDBOX_BUSY;
    sandbox->waiting = waitgroup_add(job);
    if (sandbox->gateway)
        nflog_pump_start(&sandbox->refusals, sandbox);
    begin(sandbox, event, fields);
}

static json_t *milliseconds(uint64_t microseconds)
{
    return json_real((double)microseconds / 1000);
}

static void on_departed(struct waitgroup *step)
{
    struct waitgroup *waiting = sandbox_of_step(step)->waiting;
    sandbox_remove(sandbox_of_step(step));
    waitgroup_done(waiting);
}

static void depart(struct sandbox *sandbox)
{
    sandbox->stopped = true;
    monitoring_remove(sandbox, false);
    proxy_handle_free(sandbox);
    nflog_pump_stop(&sandbox->refusals);
    waitgroup_begin(&sandbox->step, on_departed);
    if (sandbox->hooks->ended)
        sandbox->hooks->ended(sandbox, sandbox->ending != NULL, &sandbox->step);
    waitgroup_done(&sandbox->step);
}

static void start_again(struct sandbox *sandbox)
{
    monitoring_remove(sandbox, true);
    json_decref(sandbox->identity.labels);
    sandbox->identity = sandbox->next_identity;
    sandbox->next_identity.labels = NULL;
    sandbox->began_us = sandbox->ending_us;
    sandbox->earlier_us = 0;
    sandbox->started_ms = clock_wall_ms();
    sandbox_save(sandbox, sandbox->waiting);
    begin(sandbox, EVENT_START, sandbox_start_fields(sandbox));
}

static void on_stop_written(struct waitgroup *step)
{
    struct sandbox *sandbox = sandbox_of_step(step);
    struct ledger totals = monitoring_totals(sandbox);
    ledger_add(&sandbox->supervisor->retired, &totals);
    (sandbox->phase == SANDBOX_ENDING ? depart : start_again)(sandbox);
}

static void on_settled(struct waitgroup *step)
{
    struct sandbox *sandbox = sandbox_of_step(step);
    sandbox->stopped = sandbox->phase == SANDBOX_ENDING;
    if (sandbox->stopped && !sandbox->ending) {
        depart(sandbox);
        return;
    }
    struct ledger totals = monitoring_totals(sandbox);
    json_t *fields =
        sandbox->stopped ? json_incref(sandbox->ending) : json_pack("{ss}", "why", "assign");
    json_put(&fields, "setup_ms", milliseconds(sandbox->started_us - sandbox->began_us));
    json_put(&fields, "run_ms",
             milliseconds(sandbox->ending_us - sandbox->started_us + sandbox->earlier_us));
    json_put(&fields, "teardown_ms", milliseconds(clock_monotonic_us() - sandbox->ending_us));
    json_put(&fields, "totals", ledger_totals(&totals));
    waitgroup_begin(step, on_stop_written);
    monitoring_record(sandbox, EVENT_STOP, fields, false, step);
    sandbox->between_jobs = !sandbox->stopped;
    waitgroup_done(step);
}

static void on_proxy_stopped(struct waitgroup *step)
{
    struct sandbox *sandbox = sandbox_of_step(step);
    nflog_pump_drain(&sandbox->refusals);
    if (sandbox->phase == SANDBOX_ENDING)
        nflog_pump_stop(&sandbox->refusals);
    waitgroup_begin(step, on_settled);
    monitoring_send(sandbox, &(struct ipc_command){.type = COMMAND_SETTLE},
                    (struct child_call){.answer = ANSWER_CHECKED, .waitgroup = step});
    waitgroup_done(step);
}

/* Ends the proxy, has the monitor log what remains, and writes `stop`. */
static void stop(struct sandbox *sandbox)
{
    if (sandbox->ending_us <= sandbox->started_us)
        sandbox->ending_us = clock_monotonic_us();
    questions_clear(sandbox);
    waitgroup_begin(&sandbox->step, on_proxy_stopped);
    proxy_handle_stop(sandbox, &sandbox->step);
    waitgroup_done(&sandbox->step);
}

void sandbox_renew(struct sandbox *sandbox, struct sandbox_identity identity, struct waitgroup *job)
{
    INVARIANT(sandbox->phase == SANDBOX_RUNNING);
    sandbox->phase = SANDBOX_BUSY;
    sandbox->next_identity = identity;
    sandbox->waiting = waitgroup_add(job);
    stop(sandbox);
}

void sandbox_drain(struct sandbox *sandbox, bool workload_gone, struct waitgroup *job)
{
    if (workload_gone)
        sandbox->ending_us = clock_monotonic_us();
    proxy_handle_drain(sandbox, workload_gone, job);
}

void sandbox_end(struct sandbox *sandbox, json_t *fields, struct waitgroup *job)
{
    INVARIANT(sandbox->phase == SANDBOX_NEW || sandbox->phase == SANDBOX_RUNNING);
    bool started = sandbox->phase == SANDBOX_RUNNING;
    sandbox->phase = SANDBOX_ENDING;
    sandbox->ending = fields;
    sandbox->waiting = waitgroup_add(job);
    ev_timer_stop(sandbox->supervisor->loop, &sandbox->expiry);
    /* A NEW sandbox that started under an earlier daemon also needs its `stop` record. */
    (started || sandbox->earlier_us ? stop : depart)(sandbox);
}
