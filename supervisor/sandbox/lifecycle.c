/* Starting, renewing and ending a tenant: each a chain of steps, with one waiting job. */
#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/handoff.h"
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
    else
        custody_restore(tenant);
    waitgroup_done(waiting);
}

static void on_given(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    if (step->failed)
        custody_regain(tenant);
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
    waitgroup_begin(step, on_given);
    custody_give(tenant, step);
    waitgroup_done(step);
}

static void begin(struct tenant *tenant, const char *event, json_t *fields)
{
    struct error error;
    waitgroup_begin(&tenant->step, on_start_written);
    bool written = custody_write(tenant, event, fields, &error);
    if (tenant->supervisor->held && !tenant->cut) {
        tenant->cut = true;
        swap_log(tenant, "cut", UID_NONE, json_pack("{ss}", "detail", "hold"));
        swap_save(tenant, NULL);
    }
    if (written)
        logbook_await(tenant->supervisor->logbook, &tenant->step);
    else
        waitgroup_fail(&tenant->step, &error);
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

void tenant_start(struct tenant *tenant, const char *event, json_t *fields, struct waitgroup *job)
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

static void write_stop(struct tenant *tenant, json_t *fields)
{
    struct ledger ledger = ledger_read(tenant->ledger);
    ledger_add(&tenant->supervisor->retired, &ledger);
    uint64_t now = clock_monotonic_us();
    json_put(&fields, "setup_ms", milliseconds(tenant->started_us - tenant->began_us));
    json_put(&fields, "run_ms",
             milliseconds(tenant->ending_us - tenant->started_us + tenant->earlier_us));
    json_put(&fields, "teardown_ms", milliseconds(now - tenant->ending_us));
    json_put(&fields, "totals", ledger_totals(&ledger));
    custody_record(tenant, "stop", fields);
}

static void recall(struct tenant *tenant, void (*then)(struct waitgroup *), struct waitgroup *job)
{
    if (tenant->ending_us <= tenant->started_us)
        tenant->ending_us = clock_monotonic_us();
    tenant->waiting = waitgroup_add(job);
    nflog_pump_drain(&tenant->refusals);
    waitgroup_begin(&tenant->step, then);
    custody_recall(tenant, &tenant->step);
    waitgroup_done(&tenant->step);
}

static void on_recalled_to_renew(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    custody_regain(tenant);
    write_stop(tenant, json_pack("{ss}", "why", "assign"));
    ledger_write(tenant->ledger, &(struct ledger){0});
    json_decref(tenant->identity.labels);
    tenant->identity = tenant->next_identity;
    tenant->next_identity.labels = NULL;
    tenant->began_us = tenant->ending_us;
    tenant->earlier_us = 0;
    tenant->started_ms = clock_wall_ms();
    swap_save(tenant, tenant->waiting);
    begin(tenant, "start", tenant_start_fields(tenant));
}

void tenant_renew(struct tenant *tenant, struct tenant_identity identity, struct waitgroup *job)
{
    INVARIANT(tenant->phase == TENANT_RUNNING);
    tenant->phase = TENANT_BUSY;
    tenant->next_identity = identity;
    recall(tenant, on_recalled_to_renew, job);
}

void tenant_drain(struct tenant *tenant, bool workload_gone, struct waitgroup *job)
{
    if (workload_gone)
        tenant->ending_us = clock_monotonic_us();
    custody_tell(tenant, "drain",
                 (struct order){json_pack("{sb}", "gone", workload_gone),
                                .answer = ANSWER_EVENTUALLY, .job = job});
}

static void on_departed(struct waitgroup *step)
{
    struct waitgroup *waiting = tenant_of_step(step)->waiting;
    tenant_remove(tenant_of_step(step));
    waitgroup_done(waiting);
}

static void depart(struct tenant *tenant, struct waitgroup *waiting)
{
    tenant->waiting = waiting;
    tenant->stopped = true;
    nflog_pump_stop(&tenant->refusals);
    waitgroup_begin(&tenant->step, on_departed);
    if (tenant->hooks->ended)
        tenant->hooks->ended(tenant, tenant->ending != NULL, &tenant->step);
    waitgroup_done(&tenant->step);
}

static void on_recalled_to_end(struct waitgroup *step)
{
    struct tenant *tenant = tenant_of_step(step);
    custody_regain(tenant);
    if (tenant->ending)
        write_stop(tenant, json_incref(tenant->ending));
    depart(tenant, tenant->waiting);
}

void tenant_end(struct tenant *tenant, json_t *fields, struct waitgroup *job)
{
    INVARIANT(tenant->phase == TENANT_NEW || tenant->phase == TENANT_RUNNING);
    bool started = tenant->phase == TENANT_RUNNING;
    tenant->phase = TENANT_ENDING;
    tenant->ending = fields;
    ev_timer_stop(tenant->supervisor->loop, &tenant->expiry);
    /* One that is new here but began under an earlier daemon is owed its `stop` record too. */
    if (started || tenant->earlier_us)
        recall(tenant, on_recalled_to_end, job);
    else
        depart(tenant, waitgroup_add(job));
}
