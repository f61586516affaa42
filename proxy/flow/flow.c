#include "proxy/flow/flow.h"

#include "base/clock.h"
#include "proxy/worker.h"

#include <stdlib.h>
#include <string.h>

#define PARTING_SECONDS 5

static void flow_run(struct task *task)
{
    struct flow *flow = CONTAINER_OF(task, struct flow, task);
    if (flow->deadline.passed && !flow->stage->minds_deadline)
        flow_abort(flow, "timeout");
    else
        flow->stage->step(flow);
}

struct flow *flow_new(struct sandbox *sandbox, int fd)
{
    struct flow *flow = calloc(1, sizeof *flow);
    if (!flow) {
        entry_write(sandbox, &(struct entry){.event = EVENT_CONNECT,
                                             .verdict = verdict_deny(REASON_LIMIT),
                                             .detail = "the proxy is out of memory"});
        fd_close(&fd);
        return NULL;
    }
    flow->sandbox = sandbox;
    flow->id = ++sandbox->ledger->flows;
    flow->began_us = clock_monotonic_us();
    sandbox->ledger->flows_open++;
    list_append(&sandbox->flows, &flow->link);
    task_init(&flow->task, &sandbox->lane, flow_run);
    deadline_init(&flow->deadline, &flow->task);
    conn_open(&flow->client, fd, &flow->task, &sandbox->sockets);
    flow->client.readable = true; /* a client's first bytes are usually there already */
    return flow;
}

static void flow_leave(struct flow *flow, bool reset)
{
    if (flow->stage && flow->stage->release)
        flow->stage->release(flow, reset);
    else
        free(flow->state);
    flow->stage = NULL;
    flow->state = NULL;
}

void flow_enter(struct flow *flow, const struct flow_ops *stage, void *state, double seconds)
{
    flow_leave(flow, false);
    flow->stage = stage;
    flow->state = state;
    deadline_set(&flow->deadline, seconds);
    task_schedule(&flow->task);
}

void *flow_enter_new(struct flow *flow, const struct flow_ops *stage, size_t size, double seconds)
{
    void *state = calloc(1, size);
    if (state)
        flow_enter(flow, stage, state, seconds);
    else
        flow_refuse_memory(flow);
    return state;
}

void flow_rejudge(struct flow *flow)
{
    /* The old verdict may still have to be logged, but its rule is about to be freed. */
    flow->verdict.rule = NULL;
    if (flow->stage->rejudge && !flow->stage->rejudge(flow))
        flow_abort(flow, "policy");
}

void flow_set_loopback_dest(struct flow *flow, uint16_t port, enum reason reason)
{
    INVARIANT(host_parse(TEXT("localhost"), &flow->to.host));
    flow->to.port = port;
    flow->verdict = (struct verdict){DECISION_ALLOW, reason, NULL};
    flow->via = reason_name(reason);
}

bool flow_is_loopback(const struct flow *flow)
{
    return flow->verdict.reason == REASON_HOST_PORT || flow->verdict.reason == REASON_PUBLISH;
}

struct entry flow_entry(const struct flow *flow)
{
    return (struct entry){
        .event = EVENT_CONNECT,
        .verdict = flow->verdict,
        .to = &flow->to,
        .address = &flow->address,
        .flow = flow->id,
        .via = flow->via,
        .parent = flow->parent,
        .sni = text_of(flow->seen),
        .inspected = flow->inspected,
        .ech = flow->ech,
    };
}

bool flow_log(struct flow *flow, const char *error, const char *detail)
{
    struct entry entry = flow_entry(flow);
    entry.error = error;
    entry.detail = detail;
    /* Without words, whoever asked will tell the person, or there is nothing to tell. */
    entry.quiet = verdict_passes(flow->verdict) && !detail;
    flow->logged = true;
    flow->passed |= verdict_passes(flow->verdict);
    return entry_write(flow->sandbox, &entry) && verdict_passes(flow->verdict);
}

void flow_deny(struct flow *flow, struct verdict verdict, const char *detail)
{
    INVARIANT(!verdict_passes(verdict));
    flow->verdict = verdict;
    INVARIANT(!flow_log(flow, NULL, detail));
}

bool flow_charge_bytes(struct flow *flow, enum direction direction, size_t count)
{
    struct ledger *ledger = flow->sandbox->ledger;
    if (flow->sandbox->cut)
        return false;
    if (count > quota_left(flow->sandbox, direction)) {
        struct entry entry = flow_entry(flow);
        entry.verdict = verdict_deny(REASON_LIMIT);
        entry.detail = quota_detail(direction);
        entry_write(flow->sandbox, &entry);
        return false;
    }
    flow->bytes[direction] += count;
    *(direction == UPLOAD ? &ledger->bytes_out : &ledger->bytes_in) += count;
    return true;
}

static void flow_log_end(struct flow *flow, const char *why)
{
    if (flow->to.host.length && !flow->logged) {
        struct entry entry = flow_entry(flow);
        entry.error = verdict_passes(flow->verdict) ? "abandoned" : NULL;
        entry.quiet = entry.error != NULL;
        flow->passed = verdict_passes(flow->verdict);
        entry_write(flow->sandbox, &entry);
    }
    if (!flow->passed)
        return;
    struct record record = scribe_begin(&flow->sandbox->scribe, "close");
    record_number(&record, "flow", flow->id);
    record_text(&record, "host", host_text(&flow->to.host));
    record_number(&record, "port", flow->to.port);
    record_string(&record, "proto", protocol_name(flow->to.protocol));
    record_number(&record, "bytes_out", flow->bytes[UPLOAD]);
    record_number(&record, "bytes_in", flow->bytes[DOWNLOAD]);
    record_number(&record, "duration_ms", (clock_monotonic_us() - flow->began_us) / 1000);
    record_string(&record, "why", why);
    scribe_end(&flow->sandbox->scribe, &record);
}

void flow_restart(struct flow *flow)
{
    if (!flow->to.host.length)
        return;
    flow_log_end(flow, "done");
    flow->to = (struct destination){0};
    flow->id = ++flow->sandbox->ledger->flows;
    flow->began_us = clock_monotonic_us();
    flow->bytes[UPLOAD] = flow->bytes[DOWNLOAD] = 0;
    flow->address = (struct address){0};
    flow->parent = NULL;
    flow->logged = flow->passed = false;
}

static void flow_end(struct flow *flow, const char *why, bool reset)
{
    struct sandbox *sandbox = flow->sandbox;
    flow_leave(flow, reset);
    flow_log_end(flow, sandbox->cut && reset ? "cut" : why);
    conn_close(&flow->client, reset);
    deadline_stop(&flow->deadline);
    task_cancel(&flow->task);
    list_remove(&flow->link);
    free(flow->seen);
    free(flow);
    sandbox->ledger->flows_open--;
    if (sandbox->drain_ticket)
        task_schedule(&sandbox->task);
}

void flow_close(struct flow *flow, const char *why)
{
    flow_end(flow, why, false);
}

void flow_abort(struct flow *flow, const char *why)
{
    flow_end(flow, why, true);
}

void flow_drop(struct flow *flow)
{
    flow_abort(flow, "policy");
}

static void resetting_step(struct flow *flow)
{
    flow_abort(flow, flow->why);
}

void flow_reset(struct flow *flow, const char *why)
{
    static const struct flow_ops resetting = {resetting_step, NULL, NULL, true};
    flow_leave(flow, true);
    flow->why = why;
    flow_enter(flow, &resetting, NULL, PARTING_SECONDS);
}

void flow_refuse(struct flow *flow, struct verdict verdict, const char *detail)
{
    flow_deny(flow, verdict, detail);
    flow_reset(flow, "policy");
}

void flow_refuse_memory(struct flow *flow)
{
    flow_refuse(flow, verdict_deny(REASON_LIMIT), "the proxy is out of memory");
}

/*
 * Closing with bytes unread would send a reset, so they are read and dropped
 * until the client ends.
 */
static void parting_step(struct flow *flow)
{
    struct conn *client = &flow->client;
    size_t backlog = conn_backlog(client);
    conn_fill(client, LINK_WINDOW);
    conn_consume(client, buffer_length(&client->in));
    bool finished = conn_finish(client, false);
    if (finished && (client->ended || client->broken || flow->deadline.passed))
        flow_end(flow, flow->why, client->failed);
    else if (flow->deadline.passed)
        flow_abort(flow, "timeout");
    else if (backlog)
        deadline_set(&flow->deadline, finished ? PARTING_SECONDS : FLOW_IDLE_SECONDS);
}

void flow_linger_close(struct flow *flow, const char *why)
{
    static const struct flow_ops parting = {parting_step, NULL, NULL, true};
    flow->why = why;
    flow_enter(flow, &parting, NULL, PARTING_SECONDS);
}
