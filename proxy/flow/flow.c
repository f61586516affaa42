#include "proxy/flow/flow.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

#define LINGER_SECONDS 5
/* How long the end of a flow waits for the monitor to take the record that explains it. */
#define RECORD_WAIT_SECONDS 1

/* What the log has about a flow. It only moves down this list, but for a dial that only vets. */
enum flow_state {
    FLOW_UNLOGGED,
    FLOW_DIALING, /* the monitor will write a record */
    FLOW_DENIED,  /* only denials */
    FLOW_PASSED,  /* a record that passes, so it is owed a `close` */
    FLOW_OPEN,    /* the monitor has confirmed such a record, so bytes may be released */
};

struct flow {
    struct list link;
    struct proxy *proxy;
    struct task task;
    struct deadline deadline;
    struct conn client;
    const struct flow_ops *stage;
    void *stage_state;

    enum flow_state state;
    struct verdict verdict;
    struct destination to;
    bool is_approved; /* by a person, in `approved_protocol` */
    enum protocol approved_protocol;
    char *claimed_host;
    struct flow_notes notes;
    uint64_t id, began_us, bytes[2];  /* by enum direction */
    struct monitor_call *last_record; /* while the client waits for the monitor to have it */
    const char *close_reason;         /* kept for a close that is deferred */
    bool resets;                      /* likewise */
};

struct dial {
    struct flow *flow;
    enum dial_purpose purpose;
    struct monitor_call call;
    uint32_t id; /* while the monitor holds a dialer for it, else 0 */
    int adopted_fd;
    struct deadline deadline;
    bool was_denied; /* as in its request */
};

struct proxy *flow_proxy(const struct flow *flow)
{
    return flow->proxy;
}

struct conn *flow_client(struct flow *flow)
{
    return &flow->client;
}

struct task *flow_task(struct flow *flow)
{
    return &flow->task;
}

struct deadline *flow_deadline(struct flow *flow)
{
    return &flow->deadline;
}

void *flow_stage_state(const struct flow *flow)
{
    return flow->stage_state;
}

struct flow_notes *flow_notes(struct flow *flow)
{
    return &flow->notes;
}

uint64_t flow_id(const struct flow *flow)
{
    return flow->id;
}

const struct destination *flow_to(const struct flow *flow)
{
    return &flow->to;
}

struct verdict flow_verdict(const struct flow *flow)
{
    return flow->verdict;
}

const char *flow_claimed_host(const struct flow *flow)
{
    return flow->claimed_host;
}

bool flow_claim_host(struct flow *flow, struct text name)
{
    free(flow->claimed_host);
    flow->claimed_host = text_copy(name);
    return flow->claimed_host != NULL;
}

static void advance(struct flow *flow, enum flow_state state)
{
    flow->state = state > flow->state ? state : flow->state;
}

static void stop_waiting_for_record(struct flow *flow)
{
    if (!flow->last_record)
        return;
    monitor_call_end(flow->last_record);
    free(flow->last_record);
    flow->last_record = NULL;
    flow->client.held = false;
}

static void flow_run(struct task *task)
{
    struct flow *flow = CONTAINER_OF(task, struct flow, task);
    if (flow->last_record && flow->last_record->state != CALL_PENDING)
        stop_waiting_for_record(flow);
    if (flow->deadline.passed && !flow->stage->checks_deadline)
        flow_abort(flow, "timeout");
    else
        flow->stage->step(flow);
}

struct flow *flow_new(struct proxy *proxy, int fd)
{
    struct flow *flow = calloc(1, sizeof *flow);
    if (!flow) {
        proxy_log(proxy,
                  &(struct log_decision){.event = EVENT_CONNECT,
                                         .verdict = verdict_deny(REASON_LIMIT),
                                         .detail = "the proxy is out of memory"},
                  NULL);
        fd_close(&fd);
        return NULL;
    }
    flow->proxy = proxy;
    flow->id = ++proxy->traffic->flows;
    flow->began_us = clock_monotonic_us();
    proxy->traffic->flows_open++;
    proxy_note_traffic(proxy);
    list_append(&proxy->flows, &flow->link);
    task_init(&flow->task, &proxy->scheduler, flow_run);
    deadline_init(&flow->deadline, &flow->task);
    conn_open(&flow->client, fd, &flow->task, &proxy->memory.conns);
    flow->client.readable = true; /* a client's first bytes are usually there already */
    return flow;
}

static void leave_stage(struct flow *flow, bool reset)
{
    if (flow->stage && flow->stage->release)
        flow->stage->release(flow, reset);
    else
        free(flow->stage_state);
    flow->stage = NULL;
    flow->stage_state = NULL;
}

static void enter_stage(struct flow *flow, const struct flow_ops *stage, double seconds)
{
    flow->stage = stage;
    deadline_set(&flow->deadline, seconds);
    task_schedule(&flow->task);
}

void *flow_enter(struct flow *flow, const struct flow_ops *stage, size_t size, double seconds)
{
    void *state = calloc(1, size);
    if (!state) {
        flow_refuse_memory(flow);
        return NULL;
    }
    leave_stage(flow, false);
    flow->stage_state = state;
    enter_stage(flow, stage, seconds);
    return state;
}

void flow_set_destination(struct flow *flow, const struct host *host, uint16_t port)
{
    INVARIANT(flow->state == FLOW_UNLOGGED);
    flow->to = (struct destination){*host, port, protocol_of_port(port)};
    flow->verdict = verdict_deny(REASON_NO_RULE);
}

enum gates_route flow_route(struct flow *flow)
{
    return gates_route(flow_policy(flow), &flow->to, &flow->verdict);
}

struct verdict flow_judge(struct flow *flow, enum protocol protocol)
{
    flow->to.protocol = protocol;
    flow->verdict = policy_judge_connection(flow_policy(flow), &flow->to);
    return flow->verdict;
}

void flow_allow_loopback(struct flow *flow, uint16_t port, enum reason reason)
{
    INVARIANT(host_parse(TEXT("localhost"), &flow->to.host));
    flow->to.port = port;
    flow->verdict = (struct verdict){DECISION_ALLOW, reason, NULL};
    flow->notes.via = reason_name(reason);
}

bool flow_is_loopback(const struct flow *flow)
{
    return flow->verdict.reason == REASON_HOST_PORT || flow->verdict.reason == REASON_PUBLISH;
}

bool flow_rejudge(struct flow *flow)
{
    struct host claimed;
    if (flow->claimed_host && !host_parse(text_of(flow->claimed_host), &claimed))
        return false;
    struct gates_input input = {&flow->to, .seen = flow->claimed_host ? &claimed : NULL};
    flow->verdict = gates_judge(flow_policy(flow), &input).verdict;
    return verdict_passes(flow->verdict);
}

const struct policy *flow_policy(const struct flow *flow)
{
    const struct policy *policy = flow->proxy->policy;
    return flow->is_approved ? policy_approve_connection(policy, flow->approved_protocol) : policy;
}

bool flow_needs_yes(const struct flow *flow, struct verdict verdict,
                    const struct request_info *request)
{
    const struct policy *policy = flow->proxy->policy;
    return !verdict_passes(verdict) && verdict_passes(flow->verdict) == (request != NULL) &&
           gates_needs_yes(policy, &flow->to, request) &&
           gates_judge_unasked(policy, &flow->to, request).reason == verdict.reason;
}

void flow_ask(struct flow *flow, struct monitor_call *call, const struct request_info *request)
{
    struct proxy_request ask = {
        .type = REQUEST_ASK,
        .ask = {.flow = flow->id, .to = flow->to, .socket = flow->notes.socket}};
    if (request)
        ask.ask.request = *request;
    call->owner = &flow->task;
    monitor_call(&flow->proxy->monitor, call, &ask);
}

enum ask_state flow_await_answer(struct flow *flow, struct monitor_call *call,
                                 const struct request_info *request)
{
    struct verdict *answer = &call->reply.verdict;
    if (call->state != CALL_ANSWERED)
        return ASK_WAITING;
    struct verdict unasked = gates_judge_unasked(flow->proxy->policy, &flow->to, request);
    if (!verdict_passes(*answer)) {
        if (!verdict_passes(unasked) &&
            (answer->reason == REASON_NO_RULE || answer->reason == unasked.reason))
            *answer = unasked;
        return ASK_REFUSED;
    }
    bool is_approved = answer->reason == REASON_APPROVED;
    if (!is_approved && gates_needs_yes(flow->proxy->policy, &flow->to, request)) {
        /* The monitor's reply has overtaken the new policy. */
        flow_ask(flow, call, request);
        return ASK_WAITING;
    }
    if (is_approved && !request) {
        flow->is_approved = true;
        flow->approved_protocol = flow->to.protocol;
    }
    flow_judge(flow, flow->to.protocol);
    return is_approved ? ASK_APPROVED : ASK_JUDGE_AGAIN;
}

void flow_stop_asking(struct flow *flow, struct monitor_call *call)
{
    if (call->state == CALL_PENDING) {
        struct proxy_request cancel = {.type = REQUEST_CANCEL, .id = call->reply.id};
        bool sent UNUSED = monitor_send(&flow->proxy->monitor, &cancel);
    }
    monitor_call_end(call);
}

struct log_decision flow_record(const struct flow *flow)
{
    return (struct log_decision){
        .event = EVENT_CONNECT,
        .verdict = flow->verdict,
        .to = flow->to,
        .address = flow->notes.client,
        .flow = flow->id,
        .via = flow->notes.via,
        .sni = text_of(flow->claimed_host),
        .inspected = flow->notes.inspected,
        .ech = flow->notes.ech,
        .socket = flow->notes.socket,
    };
}

static void log_with_socket(const struct flow *flow, struct log_decision decision,
                            struct monitor_call *call)
{
    decision.socket = flow->notes.socket;
    proxy_log(flow->proxy, &decision, call);
}

/* The client is held back, so that by the time it learns of a refusal the log normally has it. */
static void log_and_hold_client(struct flow *flow, const struct log_decision *decision)
{
    if (!flow->last_record && (flow->last_record = calloc(1, sizeof *flow->last_record)))
        flow->last_record->owner = &flow->task;
    flow->client.held = flow->last_record != NULL;
    log_with_socket(flow, *decision, flow->last_record);
}

static void note_record(struct flow *flow)
{
    advance(flow, verdict_passes(flow->verdict) ? FLOW_PASSED : FLOW_DENIED);
}

void flow_deny(struct flow *flow, struct verdict verdict, const char *detail)
{
    INVARIANT(!verdict_passes(verdict));
    flow->verdict = verdict;
    struct log_decision record = flow_record(flow);
    record.detail = detail;
    note_record(flow);
    log_and_hold_client(flow, &record);
}

void flow_log_error(struct flow *flow, const char *error, const char *detail)
{
    struct log_decision record = flow_record(flow);
    record.error = error;
    record.detail = detail;
    record.quiet = true;
    record.uncounted = flow->state != FLOW_UNLOGGED;
    note_record(flow);
    log_and_hold_client(flow, &record);
}

void flow_log_request(struct flow *flow, const struct log_decision *decision,
                      struct monitor_call *call)
{
    if (flow->state == FLOW_UNLOGGED && flow->to.host.length) {
        struct log_decision record = flow_record(flow);
        record.error = decision->error;
        /* The request's record tells the user, and counts a denial. */
        record.quiet = true;
        record.uncounted = !verdict_passes(record.verdict) && !verdict_passes(decision->verdict);
        note_record(flow);
        proxy_log(flow->proxy, &record, NULL);
    }
    if (call)
        log_with_socket(flow, *decision, call);
    else
        log_and_hold_client(flow, decision);
}

void flow_log_malformed(struct flow *flow, const struct log_decision *decision)
{
    INVARIANT(!verdict_passes(decision->verdict));
    log_and_hold_client(flow, decision);
}

static struct dial *dial_begin(struct flow *flow, enum dial_purpose purpose, int adopted_fd,
                               struct proxy_request *request)
{
    INVARIANT(verdict_passes(flow->verdict));
    struct dial *dial = malloc(sizeof *dial);
    if (!dial) {
        fd_close(&adopted_fd);
        return NULL;
    }
    *dial = (struct dial){flow, purpose, {.owner = &flow->task}, .adopted_fd = adopted_fd};
    if (monitor_call(&flow->proxy->monitor, &dial->call, request)) {
        dial->id = request->id;
        dial->was_denied = request->type == REQUEST_DIAL && request->dial.was_denied;
        advance(flow, FLOW_DIALING);
    }
    /* The monitor keeps DIAL_SECONDS itself. This is for one that a disk blocks. */
    deadline_init(&dial->deadline, &flow->task);
    deadline_set(&dial->deadline, DIAL_SECONDS + 1);
    return dial;
}

struct dial *dial_new(struct flow *flow, enum dial_purpose purpose, bool for_request)
{
    struct proxy_request request = {
        .type = REQUEST_DIAL,
        .dial = {purpose, flow->id, flow->to, flow->notes.via, text_of(flow->claimed_host),
                 flow->notes.inspected, flow->notes.ech, for_request, flow->state >= FLOW_PASSED,
                 for_request && flow->state == FLOW_DENIED, .socket = flow->notes.socket}};
    return dial_begin(flow, purpose, -1, &request);
}

struct dial *dial_adopt(struct flow *flow, int fd)
{
    struct proxy_request request = {.type = REQUEST_DECISION, .decision = flow_record(flow)};
    request.decision.quiet = true;
    return dial_begin(flow, DIAL_HOST_PORT, fd, &request);
}

struct verdict flow_vet(const struct flow *flow, const struct monitor_reply *outcome)
{
    if (flow_is_loopback(flow) || !outcome->address.version)
        return flow->verdict;
    struct verdict vetted = policy_judge_address(flow_policy(flow), &flow->to, &outcome->address,
                                                 outcome->is_own_address);
    return verdict_passes(vetted) ? flow->verdict : vetted;
}

/* For a denial that the monitor did not make, and so has not logged. */
static enum dial_state dial_deny(struct dial *dial, struct verdict verdict, const char *detail)
{
    struct log_decision record = flow_record(dial->flow);
    record.verdict = dial->call.reply.verdict = verdict;
    record.detail = dial->call.reply.detail = detail;
    record.address = dial->call.reply.address;
    dial->call.reply.is_counted = true;
    advance(dial->flow, FLOW_DENIED);
    log_and_hold_client(dial->flow, &record);
    return DIAL_FAILED;
}

static enum dial_state dial_take_failure(struct dial *dial, bool was_sent)
{
    struct flow *flow = dial->flow;
    struct monitor_reply *outcome = &dial->call.reply;
    bool lost_socket =
        outcome->detail && strcmp(outcome->detail, OUT_OF_DESCRIPTORS) == 0 && !dial->call.storage;
    if (lost_socket || outcome->error)
        advance(flow, FLOW_PASSED);
    if (lost_socket || !was_sent)
        return dial_deny(dial, outcome->verdict, outcome->detail);
    advance(flow, FLOW_DENIED);
    /* A `redial` record counts no attempt, so the request's record must. */
    outcome->is_counted = !dial->was_denied;
    /* A reply names no rule, so the message for the client takes it from this side's policy. */
    struct verdict vetted = flow_vet(flow, outcome);
    if (!outcome->error && vetted.reason == outcome->verdict.reason)
        outcome->verdict.rule = vetted.rule;
    return DIAL_FAILED;
}

enum dial_state dial_step(struct dial *dial, struct conn *conn)
{
    struct flow *flow = dial->flow;
    struct monitor_call *call = &dial->call;
    if (call->state == CALL_PENDING && dial->deadline.passed)
        return dial_deny(dial, verdict_deny(REASON_LIMIT), "the log cannot be written");
    if (call->state != CALL_ANSWERED)
        return DIAL_BUSY;
    bool was_sent = dial->id != 0;
    dial->id = 0;
    if (!verdict_passes(call->reply.verdict) || call->reply.error)
        return dial_take_failure(dial, was_sent);
    if (dial->purpose == DIAL_VET_ONLY) {
        flow->state = FLOW_UNLOGGED;
        return DIAL_DONE;
    }
    advance(flow, FLOW_OPEN);
    /* The policy may have changed since the monitor judged. */
    struct verdict verdict = flow_vet(flow, &call->reply);
    if (!verdict_passes(verdict))
        return dial_deny(dial, verdict, NULL);
    if (!conn_is_open(conn))
        conn_open(conn, -1, &flow->task, &flow->proxy->memory.conns);
    if (call->has_socket || dial->adopted_fd >= 0)
        conn_set_socket(conn, fd_take(call->has_socket ? &call->socket : &dial->adopted_fd));
    else
        dial->id = call->reply.id;
    call->reply.verdict = verdict;
    call->state = CALL_IDLE;
    deadline_stop(&dial->deadline);
    return DIAL_DONE;
}

void dial_send_line(struct dial *dial, struct text method, struct text target)
{
    struct proxy_request request = {REQUEST_LINE, dial->id, .line = {method, target}};
    INVARIANT(dial->id && dial->call.state == CALL_IDLE && target.length <= REQUEST_TARGET_MAX);
    if (!monitor_call(&dial->flow->proxy->monitor, &dial->call, &request))
        dial->id = 0;
    deadline_set(&dial->deadline, DIAL_SECONDS + 1);
}

const struct monitor_reply *dial_outcome(const struct dial *dial)
{
    return &dial->call.reply;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    struct monitor_call *call = &dial->call;
    bool is_vetted = dial->purpose == DIAL_VET_ONLY && call->state == CALL_ANSWERED &&
                     verdict_passes(call->reply.verdict) && !call->reply.error;
    if (dial->id && is_vetted) {
        dial->flow->state = FLOW_UNLOGGED;
    } else if (dial->id) {
        /* The monitor has logged it, or now logs it as abandoned. */
        struct proxy_request cancel = {.type = REQUEST_CANCEL, .id = dial->id};
        bool sent UNUSED = monitor_send(&dial->flow->proxy->monitor, &cancel);
        bool was_denied = call->state == CALL_ANSWERED && !verdict_passes(call->reply.verdict);
        advance(dial->flow, was_denied ? FLOW_DENIED : FLOW_PASSED);
    }
    monitor_call_end(call);
    deadline_stop(&dial->deadline);
    fd_close(&dial->adopted_fd);
    free(dial);
}

bool flow_release_bytes(struct flow *flow, enum direction direction, size_t count)
{
    struct proxy *proxy = flow->proxy;
    INVARIANT(flow->state == FLOW_OPEN);
    if (proxy->cut || !verdict_passes(flow->verdict))
        return false;
    if (count > proxy_bytes_left(proxy, direction)) {
        struct log_decision record = flow_record(flow);
        record.verdict = verdict_deny(REASON_LIMIT);
        record.detail = proxy_bytes_detail(direction);
        log_and_hold_client(flow, &record);
        return false;
    }
    flow->bytes[direction] += count;
    *(direction == UPLOAD ? &proxy->traffic->bytes_out : &proxy->traffic->bytes_in) += count;
    proxy_note_traffic(proxy);
    return true;
}

static void log_end(struct flow *flow, const char *why)
{
    if (flow->state == FLOW_UNLOGGED && flow->to.host.length) {
        struct log_decision record = flow_record(flow);
        record.quiet = verdict_passes(flow->verdict);
        record.error = record.quiet ? "abandoned" : NULL;
        note_record(flow);
        proxy_log(flow->proxy, &record, NULL);
    }
    if (flow->state < FLOW_PASSED)
        return;
    struct proxy_request request = {.type = REQUEST_CLOSE,
                                    .close = {flow->id, flow->to, flow->bytes[UPLOAD],
                                              flow->bytes[DOWNLOAD],
                                              (clock_monotonic_us() - flow->began_us) / 1000, why}};
    flow->proxy->traffic->lost += !monitor_send(&flow->proxy->monitor, &request);
}

void flow_restart(struct flow *flow)
{
    if (!flow->to.host.length)
        return;
    log_end(flow, "done");
    flow->state = FLOW_UNLOGGED;
    flow->verdict = verdict_deny(REASON_NO_RULE);
    flow->to = (struct destination){0};
    flow->is_approved = false;
    flow->id = ++flow->proxy->traffic->flows;
    flow->began_us = clock_monotonic_us();
    flow->bytes[UPLOAD] = flow->bytes[DOWNLOAD] = 0;
}

static void flow_end(struct flow *flow, const char *why, bool reset)
{
    struct proxy *proxy = flow->proxy;
    leave_stage(flow, reset);
    conn_close(&flow->client, reset);
    log_end(flow, proxy->cut && reset ? "cut" : why);
    stop_waiting_for_record(flow);
    deadline_stop(&flow->deadline);
    task_cancel(&flow->task);
    list_remove(&flow->link);
    free(flow->claimed_host);
    free(flow);
    proxy->traffic->flows_open--;
    proxy_note_traffic(proxy);
    if (proxy->draining)
        task_schedule(&proxy->housekeeping);
}

static void closing_step(struct flow *flow)
{
    if (!flow->last_record || flow->deadline.passed)
        flow_end(flow, flow->close_reason, flow->resets);
}

/* The origin's side ends now. The client's waits for the monitor, if a record is on its way. */
static void end_after_record(struct flow *flow, const char *why, bool reset)
{
    static const struct flow_ops closing = {closing_step, NULL, NULL, true};
    if (!flow->last_record) {
        flow_end(flow, why, reset);
        return;
    }
    leave_stage(flow, reset);
    flow->close_reason = why;
    flow->resets = reset;
    enter_stage(flow, &closing, RECORD_WAIT_SECONDS);
}

void flow_close(struct flow *flow, const char *why)
{
    end_after_record(flow, why, false);
}

void flow_abort(struct flow *flow, const char *why)
{
    end_after_record(flow, why, true);
}

void flow_refuse(struct flow *flow, struct verdict verdict, const char *detail)
{
    flow_deny(flow, verdict, detail);
    flow_abort(flow, "policy");
}

void flow_refuse_memory(struct flow *flow)
{
    flow_refuse(flow, verdict_deny(REASON_LIMIT), "the proxy is out of memory");
}

void flow_shed(struct flow *flow, const char *detail)
{
    flow->verdict = verdict_deny(REASON_LIMIT);
    struct log_decision record = flow_record(flow);
    record.detail = detail;
    note_record(flow);
    proxy_log(flow->proxy, &record, NULL);
    flow_end(flow, "limit", true);
}

/* Closing with bytes unread would send a reset, so they are read and dropped until the client ends.
 */
static void lingering_step(struct flow *flow)
{
    struct conn *client = &flow->client;
    size_t backlog = conn_backlog(client);
    conn_fill(client, CONN_WINDOW);
    conn_consume(client, buffer_length(&client->in));
    bool finished = conn_finish(client, false);
    if (finished && (client->ended || client->broken || flow->deadline.passed))
        flow_end(flow, flow->close_reason, client->failed);
    else if (flow->deadline.passed)
        flow_end(flow, "timeout", true);
    else if (backlog)
        deadline_set(&flow->deadline, finished ? LINGER_SECONDS : FLOW_IDLE_SECONDS);
}

void flow_linger_close(struct flow *flow, const char *why)
{
    static const struct flow_ops lingering = {lingering_step, NULL, NULL, true};
    leave_stage(flow, false);
    flow->close_reason = why;
    enter_stage(flow, &lingering, LINGER_SECONDS);
}

void flows_rejudge(struct proxy *proxy)
{
    LIST_EACH (link, &proxy->flows) {
        struct flow *flow = CONTAINER_OF(link, struct flow, link);
        /* The old verdict may still have to be logged, but its rule is about to be freed. */
        flow->verdict.rule = NULL;
        if (flow->stage->rejudge && !flow->stage->rejudge(flow))
            flow_end(flow, "policy", true);
    }
}

void flows_unpublish(struct proxy *proxy, uint16_t port)
{
    LIST_EACH (link, &proxy->flows) {
        struct flow *flow = CONTAINER_OF(link, struct flow, link);
        if (flow->verdict.reason == REASON_PUBLISH && flow->to.port == port)
            flow_end(flow, "policy", true);
    }
}

void flows_wake(struct proxy *proxy)
{
    LIST_EACH (link, &proxy->flows)
        task_schedule(&CONTAINER_OF(link, struct flow, link)->task);
}

void flows_abort(struct proxy *proxy, const char *why)
{
    LIST_EACH (link, &proxy->flows)
        flow_end(CONTAINER_OF(link, struct flow, link), why, true);
}
