#include "supervisor/sandbox/nflog_pump.h"

#include "base/clock.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/sandbox/monitoring.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#define PAUSE_SECONDS_LEAST 0.005
/*
 * Reading pauses while this many bytes wait for the monitor, so that a `cut` does not queue behind
 * a flood.
 */
#define BACKLOG_MAX (16 * 1024)
#define LOST_INTERVAL_US 1000000
/* A drain reports this many batches in full, and only counts the packets of later ones. */
#define DRAIN_BATCHES_TOLD 32
#define DRAIN_BATCHES_MAX 1024

/* The monitor's channel need not wait for these, since the ruleset limits their rate. */
struct held_syn {
    struct list link;
    struct sandbox *sandbox;
    struct refused_packet syn;
    ev_timer deadline;
};

static void tell(struct sandbox *sandbox, const struct refused_packet *refusal,
                 const struct process_info *process)
{
    struct protocol_string protocol = refusal_protocol_name(refusal);
    struct ipc_command command = {
        .type = COMMAND_PACKET,
        .packet = {refusal->to, protocol.text, refusal->set, .count = refusal->count}};
    if (process)
        command.packet.process = *process;
    monitoring_send(sandbox, &command, (struct child_call){0});
    if (refusal->is_held)
        gateway_reset(sandbox->gateway, refusal);
}

static void release(struct held_syn *held, const struct process_info *process)
{
    held->sandbox->refusals.lost += !held->sandbox->monitored;
    tell(held->sandbox, &held->syn, process);
    ev_timer_stop(held->sandbox->supervisor->loop, &held->deadline);
    list_remove(&held->link);
    free(held);
}

static void release_all(struct nflog_pump *refusals)
{
    LIST_EACH (link, &refusals->held)
        release(CONTAINER_OF(link, struct held_syn, link), NULL);
}

static void on_deadline(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    release(CONTAINER_OF(timer, struct held_syn, deadline), NULL);
}

/* No flow or query has this serial, so the monitor ignores an answer that comes too late. */
static struct client_socket socket_of(const struct refused_packet *syn)
{
    return (struct client_socket){UINT64_MAX,        syn->from.port,  syn->to.port,
                                  syn->from.address, syn->to.address, IPPROTO_TCP};
}

static struct held_syn *find_held(const struct nflog_pump *refusals,
                                  const struct client_socket *socket)
{
    LIST_EACH (link, &refusals->held) {
        struct held_syn *held = CONTAINER_OF(link, struct held_syn, link);
        struct client_socket own = socket_of(&held->syn);
        if (memcmp(&own, socket, sizeof own) == 0)
            return held;
    }
    return NULL;
}

/* The monitor chooses the reason. Only a packet to a metadata address has that one. */
static bool may_cut(const struct policy *policy, const struct refused_packet *syn)
{
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if ((reason == REASON_METADATA) == (syn->set == REFUSAL_METADATA) &&
            policy_cuts_on(policy, reason))
            return true;
    return false;
}

/* The client waits in connect() meanwhile, so its socket and process can be found. */
static void hold(struct nflog_pump *refusals, const struct refused_packet *syn)
{
    struct sandbox *sandbox = refusals->sandbox;
    struct client_socket socket = socket_of(syn);
    if (find_held(refusals, &socket)) /* it was sent again */
        return;
    struct held_syn *held = malloc(sizeof *held);
    if (!held) {
        tell(sandbox, syn, NULL);
        return;
    }
    *held = (struct held_syn){.sandbox = sandbox, .syn = *syn};
    double wait_us = may_cut(sandbox->stack.policy, syn) ? PROCESS_CUT_WAIT_US : PROCESS_WAIT_US;
    ev_timer_init(&held->deadline, on_deadline, wait_us / 1e6, 0);
    ev_timer_start(sandbox->supervisor->loop, &held->deadline);
    list_append(&refusals->held, &held->link);
    process_search_add(sandbox, &socket);
}

bool nflog_pump_take_answer(struct nflog_pump *refusals, const struct process_command *answer)
{
    struct held_syn *held = refusals->sandbox ? find_held(refusals, &answer->socket) : NULL;
    if (held)
        release(held, &answer->process);
    return held != NULL;
}

/* Returns whether more packets may be waiting. *count is the number that were read. */
static bool pass_batch(struct nflog_pump *refusals, bool describe, size_t *count)
{
    struct refusal_batch batch = {0};
    bool more = gateway_read_refusals(refusals->sandbox->gateway, &batch);
    refusals->lost += batch.lost;
    for (size_t i = 0; i < batch.count; i++) {
        if (describe && batch.items[i].is_held)
            hold(refusals, &batch.items[i]);
        else if (describe)
            tell(refusals->sandbox, &batch.items[i], NULL);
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
        if (refusals->readable[queue].fd >= 0)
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
    list_init(&refusals->held);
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
    release_all(refusals);
    report_lost(refusals);
}

void nflog_pump_stop(struct nflog_pump *refusals)
{
    if (!refusals->sandbox)
        return;
    release_all(refusals);
    watch(refusals, false);
    ev_timer_stop(refusals->sandbox->supervisor->loop, &refusals->pause);
    refusals->sandbox = NULL;
}
