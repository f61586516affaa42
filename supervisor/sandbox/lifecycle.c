/* Starting, renewing and ending a tenant: each a chain of steps, with one waiting job. */
#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/reload.h"

#include <sys/utsname.h>

static struct tenant *tenant_of_step(struct waitgroup *step)
{
    return CONTAINER_OF(step, struct tenant, step);
}

static void steps_done(struct tenant *tenant, const struct error *error)
{
    struct waitgroup *waiting = tenant->waiting;
    tenant->waiting = NULL;
    tenant->phase = TENANT_RUNNING;
    tenant->started_us = clock_monotonic_us();
    if (error)
        waitgroup_fail(waiting, error);
    waitgroup_done(waiting);
}

static void on_serving(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    if (step->interrupted && tenant->waiting)
        tenant->waiting->interrupted = true;
    steps_done(tenant, step->failed ? &step->error : NULL);
}

static void on_start_written(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    if (step->failed) {
        steps_done(tenant, &step->error);
        return;
    }
    waitgroup_begin(step, on_serving);
    proxy_handle_enable(tenant, step);
    waitgroup_done(step);
}

static void begin(struct tenant *tenant, enum log_event event, json_t *fields)
{
    bool starts_cut = tenant->supervisor->held && !tenant->cut;
    tenant->cut |= starts_cut;
    waitgroup_begin(&tenant->step, on_start_written);
    monitoring_record(tenant, event, fields, true, &tenant->step);
    if (starts_cut) {
        swap_log(tenant, "cut", UID_NONE, json_pack("{ss}", "detail", "hold"));
        swap_save(tenant, NULL);
    }
    waitgroup_done(&tenant->step);
}

json_t *tenant_start_fields(const struct tenant *tenant)
{
    struct utsname system = {0};
    (void)uname(&system);
    const struct policy *policy = tenant->stack.policy;
    return json_pack("{so ss sb ss}", "node", json_lenient_string(text_of(system.nodename)), "mode",
                     policy_mode_name(policy_mode(policy)), "inspect", policy_inspects_all(policy),
                     "policy_sha256", tenant->stack.digest.hex);
}

void tenant_start(struct tenant *tenant, enum log_event event, json_t *fields,
                  struct waitgroup *job)
{
    INVARIANT(tenant->phase == TENANT_NEW);
    tenant->phase = TENANT_BUSY;
    tenant->waiting = waitgroup_add(job);
    if (tenant->gateway)
        nflog_pump_start(&tenant->refusals, tenant);
    begin(tenant, event, fields);
}

static json_t *milliseconds(uint64_t microseconds)
{
    return json_real((double)microseconds / 1000);
}

static void on_departed(struct waitgroup *step)
{
    struct waitgroup *waiting = tenant_of_step(step)->waiting;
    tenant_remove(tenant_of_step(step));
    waitgroup_done(waiting);
}

static void depart(struct tenant *tenant)
{
    tenant->stopped = true;
    monitoring_remove(tenant, false);
    proxy_handle_free(tenant);
    nflog_pump_stop(&tenant->refusals);
    waitgroup_begin(&tenant->step, on_departed);
    if (tenant->hooks->ended)
        tenant->hooks->ended(tenant, tenant->ending != NULL, &tenant->step);
    waitgroup_done(&tenant->step);
}

static void start_again(struct tenant *tenant)
{
    monitoring_remove(tenant, true);
    json_decref(tenant->identity.labels);
    tenant->identity = tenant->next_identity;
    tenant->next_identity.labels = NULL;
    tenant->began_us = tenant->ending_us;
    tenant->earlier_us = 0;
    tenant->started_ms = clock_wall_ms();
    swap_save(tenant, tenant->waiting);
    begin(tenant, EVENT_START, tenant_start_fields(tenant));
}

static void on_stop_written(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    struct ledger totals = monitoring_totals(tenant);
    ledger_add(&tenant->supervisor->retired, &totals);
    (tenant->phase == TENANT_ENDING ? depart : start_again)(tenant);
}

static void on_settled(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    tenant->stopped = tenant->phase == TENANT_ENDING;
    if (tenant->stopped && !tenant->ending) {
        depart(tenant);
        return;
    }
    struct ledger totals = monitoring_totals(tenant);
    json_t *fields =
        tenant->stopped ? json_incref(tenant->ending) : json_pack("{ss}", "why", "assign");
    json_put(&fields, "setup_ms", milliseconds(tenant->started_us - tenant->began_us));
    json_put(&fields, "run_ms",
             milliseconds(tenant->ending_us - tenant->started_us + tenant->earlier_us));
    json_put(&fields, "teardown_ms", milliseconds(clock_monotonic_us() - tenant->ending_us));
    json_put(&fields, "totals", ledger_totals(&totals));
    waitgroup_begin(step, on_stop_written);
    monitoring_record(tenant, EVENT_STOP, fields, false, step);
    waitgroup_done(step);
}

static void on_proxy_stopped(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    nflog_pump_drain(&tenant->refusals);
    if (tenant->phase == TENANT_ENDING)
        nflog_pump_stop(&tenant->refusals);
    waitgroup_begin(step, on_settled);
    monitoring_send(tenant, &(struct ipc_command){.type = COMMAND_SETTLE},
                    (struct child_call){.answer = ANSWER_CHECKED, .waitgroup = step});
    waitgroup_done(step);
}

/* Ends the proxy, has the monitor log what remains, and writes `stop`. */
static void stop(struct tenant *tenant)
{
    if (tenant->ending_us <= tenant->started_us)
        tenant->ending_us = clock_monotonic_us();
    waitgroup_begin(&tenant->step, on_proxy_stopped);
    proxy_handle_stop(tenant, &tenant->step);
    waitgroup_done(&tenant->step);
}

void tenant_renew(struct tenant *tenant, struct tenant_identity identity, struct waitgroup *job)
{
    INVARIANT(tenant->phase == TENANT_RUNNING);
    tenant->phase = TENANT_BUSY;
    tenant->next_identity = identity;
    tenant->waiting = waitgroup_add(job);
    stop(tenant);
}

void tenant_drain(struct tenant *tenant, bool workload_gone, struct waitgroup *job)
{
    if (workload_gone)
        tenant->ending_us = clock_monotonic_us();
    proxy_handle_drain(tenant, workload_gone, job);
}

void tenant_end(struct tenant *tenant, json_t *fields, struct waitgroup *job)
{
    INVARIANT(tenant->phase == TENANT_NEW || tenant->phase == TENANT_RUNNING);
    bool started = tenant->phase == TENANT_RUNNING;
    tenant->phase = TENANT_ENDING;
    tenant->ending = fields;
    tenant->waiting = waitgroup_add(job);
    ev_timer_stop(tenant->supervisor->loop, &tenant->expiry);
    /* One that is new here but began under an earlier daemon is owed its `stop` record too. */
    (started || tenant->earlier_us ? stop : depart)(tenant);
}
