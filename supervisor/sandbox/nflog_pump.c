#include "supervisor/sandbox/nflog_pump.h"

#include "base/clock.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/sandbox/monitoring.h"

#define PAUSE_SECONDS_LEAST 0.005
/* With this much unsent, the monitor is behind, and its `cut` must not queue after a flood. */
#define BACKLOG_MAX (16 * 1024)
#define LOST_INTERVAL_US 1000000
/* A drain describes this many batches, and only counts those after them. */
#define DRAIN_BATCHES_TOLD 32
#define DRAIN_BATCHES_MAX 1024

static void tell(struct sandbox *sandbox, const struct refused_packet *refusal)
{
    struct protocol_string protocol = refusal_protocol_name(refusal);
    struct ipc_command command = {
        .type = COMMAND_PACKET,
        .packet = {refusal->to, protocol.text, refusal->set, refusal->count}};
    monitoring_send(sandbox, &command, (struct child_call){0});
}

/* Returns whether more may wait. *count is how many were read. */
static bool pass_batch(struct nflog_pump *refusals, bool describe, size_t *count)
{
    struct refusal_batch batch = {0};
    bool more = gateway_read_refusals(refusals->sandbox->gateway, &batch);
    refusals->lost += batch.lost;
    for (size_t i = 0; i < batch.count; i++) {
        if (describe)
            tell(refusals->sandbox, &batch.items[i]);
        else
            refusals->lost += batch.items[i].count;
    }
    *count = batch.count;
    return more;
}

static void report_lost(struct nflog_pump *refusals)
{
    if (!refusals->lost)
        return;
    monitoring_record(refusals->sandbox, EVENT_LOST,
                      json_pack("{sI}", "count", (json_int_t)refusals->lost), false, NULL);
    refusals->sandbox->supervisor->lost += refusals->lost;
    refusals->lost = 0;
    refusals->lost_told_us = clock_monotonic_us();
}

static void watch(struct nflog_pump *refusals, bool on)
{
    for (enum refusal_queue queue = 0; queue < REFUSAL_QUEUE_COUNT; queue++)
        (on ? ev_io_start : ev_io_stop)(refusals->sandbox->supervisor->loop,
                                        &refusals->readable[queue]);
}

static void take_turn(struct ev_loop *loop, struct nflog_pump *refusals)
{
    const struct sandbox *sandbox = refusals->sandbox;
    bool ready = sandbox->monitored && child_backlog(sandbox->monitor->child) < BACKLOG_MAX;
    size_t count = REFUSAL_BATCH_MAX;
    bool more = !ready || pass_batch(refusals, true, &count);
    if (ready && clock_monotonic_us() - refusals->lost_told_us >= LOST_INTERVAL_US)
        report_lost(refusals);
    if (!more && !count && !refusals->lost) {
        watch(refusals, true);
        return;
    }
    watch(refusals, false);
    ev_timer_set(&refusals->pause, PAUSE_SECONDS_LEAST + (double)count / REFUSALS_PER_SECOND, 0);
    ev_timer_start(loop, &refusals->pause);
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    take_turn(loop, watcher->data);
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    take_turn(loop, CONTAINER_OF(timer, struct nflog_pump, pause));
}

void nflog_pump_start(struct nflog_pump *refusals, struct sandbox *sandbox)
{
    *refusals = (struct nflog_pump){.sandbox = sandbox};
    for (enum refusal_queue queue = 0; queue < REFUSAL_QUEUE_COUNT; queue++) {
        ev_io_init(&refusals->readable[queue], on_readable,
                   gateway_refusal_fd(sandbox->gateway, queue), EV_READ);
        refusals->readable[queue].data = refusals;
    }
    ev_init(&refusals->pause, on_pause_over);
    watch(refusals, true);
}

void nflog_pump_drain(struct nflog_pump *refusals)
{
    if (!refusals->sandbox)
        return;
    bool held = refusals->sandbox->monitored;
    size_t count;
    for (int i = 0; i < DRAIN_BATCHES_MAX; i++)
        if (!pass_batch(refusals, held && i < DRAIN_BATCHES_TOLD, &count))
            break;
    report_lost(refusals);
}

void nflog_pump_stop(struct nflog_pump *refusals)
{
    if (!refusals->sandbox)
        return;
    watch(refusals, false);
    ev_timer_stop(refusals->sandbox->supervisor->loop, &refusals->pause);
    refusals->sandbox = NULL;
}
