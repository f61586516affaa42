#include "monitor/requests.h"

#include "monitor/dialer.h"
#include "monitor/lookup.h"

#include <stdlib.h>

/* Room for the largest reply to each call that a proxy may have open. */
#define REPLY_QUEUE_MAX (24 * 1024 * 1024)
/* More than a socket's buffer holds. It bounds the work if the proxy has not in fact exited. */
#define LAST_DATAGRAMS_MAX 4096

struct decision_call {
    struct proxy_call call;
    struct verdict verdict;
    const char *detail;
};

static void decision_run(struct task *task)
{
    struct decision_call *logged = CONTAINER_OF(task, struct decision_call, call.task);
    struct proxy_call *call = &logged->call;
    struct monitor_reply reply = {call->id, logged->verdict, .detail = logged->detail};
    if (call->log_wait.progress == LOG_FAILED) {
        reply.verdict = verdict_deny(REASON_LIMIT);
        reply.detail = "the log cannot be written";
    }
    monitor_reply(call->sandbox, &reply, -1);
    proxy_call_end(call);
}

/*
 * A pass is answered once the log has it. A denial is answered after one attempt to write it, so
 * that its record is normally there when the client learns of it, but a stalled log delays nothing.
 */
static void on_decision(struct monitor_sandbox *sandbox, uint32_t id, struct log_decision *decision)
{
    bool asks = id && verdict_passes(decision->verdict);
    bool refused = asks && !monitor_admit(sandbox, decision);
    bool passes = monitor_log_decision(sandbox, decision);
    struct decision_call *logged = id ? malloc(sizeof *logged) : NULL;
    struct verdict verdict = decision->verdict;
    const char *detail = refused ? decision->detail : NULL;
    if (asks && !refused && !(passes && logged)) {
        verdict = verdict_deny(REASON_LIMIT);
        detail = "the monitor is out of memory";
    }
    if (!logged) {
        if (id)
            monitor_reply(sandbox, &(struct monitor_reply){id, verdict, .detail = detail}, -1);
        return;
    }
    proxy_call_begin(&logged->call, sandbox, id, decision_run, proxy_call_end);
    logged->verdict = verdict;
    logged->detail = detail;
    if (passes)
        log_await_written(&logged->call.log_wait, sandbox->log.queue, &logged->call.task);
    else
        log_await_attempt(&logged->call.log_wait, &sandbox->monitor->log, &logged->call.task);
}

static bool is_call(const struct proxy_request *request)
{
    return request->type == REQUEST_LOOKUP || request->type == REQUEST_DIAL ||
           request->type == REQUEST_LINE || request->type == REQUEST_ASK ||
           (request->type == REQUEST_DECISION && request->id);
}

static bool serve(struct monitor_sandbox *sandbox, struct proxy_request *request)
{
    monitor_note_change(sandbox);
    switch (request->type) {
    case REQUEST_DECISION:
        on_decision(sandbox, request->id, &request->decision);
        return true;
    case REQUEST_CLOSE:
        asking_end_approval(&sandbox->asking, request->close.flow);
        sandbox_log_close(&sandbox->log, &request->close);
        return true;
    case REQUEST_RESPONSE:
        sandbox_log_response(&sandbox->log, &request->response);
        return true;
    case REQUEST_LOOKUP:
        lookup_serve(sandbox, request->id, &request->lookup);
        return true;
    case REQUEST_DIAL:
        return dialer_serve(sandbox, request->id, &request->dial);
    case REQUEST_LINE:
        return dialer_send_line(sandbox, request->id, request->line.method, request->line.target);
    case REQUEST_CANCEL:
        dialer_cancel(sandbox, request->id);
        asking_cancel(sandbox, request->id);
        return true;
    case REQUEST_ASK:
        asking_serve(sandbox, request->id, &request->ask);
        return true;
    case REQUEST_DEMOTE:
        dns_cache_demote(&sandbox->dns_cache, &request->demote.host, &request->demote.address);
        return true;
    case REQUEST_WARNING:
        monitor_warn(sandbox, request->warning.key, request->warning.text);
        return true;
    case REQUEST_TYPE_COUNT:
        break;
    }
    return false;
}

static bool on_request(void *owner, struct channel_message *message)
{
    struct monitor_sandbox *sandbox = owner;
    struct proxy_request request;
    if (!proxy_request_decode(message->bytes, &request) ||
        (is_call(&request) && (!request.id || ++sandbox->replies_owed > CALLS_MAX)))
        return false;
    return held_requests_submit(sandbox, &request, message->bytes);
}

void requests_init(struct monitor_sandbox *sandbox)
{
    held_requests_init(sandbox, serve);
}

static void on_closed(void *sandbox, const char *fault)
{
    monitor_drop_proxy(sandbox, fault);
}

void requests_attach_proxy(struct monitor_sandbox *sandbox, int fd)
{
    static const struct channel_options options = {on_request, on_closed, REPLY_QUEUE_MAX, false};
    struct monitor *monitor = sandbox->monitor;
    sandbox->replies_owed = 0;
    /* On failure the proxy sees its channel close, and exits. */
    if ((sandbox->proxy = channel_new(monitor->scheduler.loop, fd, &options, sandbox)))
        list_append(&monitor->with_proxy, &sandbox->proxy_link);
}

void requests_detach_proxy(struct monitor_sandbox *sandbox)
{
    for (int i = 0; i < LAST_DATAGRAMS_MAX && sandbox->proxy; i++)
        if (!channel_receive(sandbox->proxy, 0))
            break;
    monitor_drop_proxy(sandbox, NULL);
    held_requests_flush(sandbox);
    while (!list_empty(&sandbox->calls)) {
        struct proxy_call *call = CONTAINER_OF(sandbox->calls.next, struct proxy_call, link);
        call->abandon(call);
    }
    asking_end_approvals(&sandbox->asking);
    hashmap_free(&sandbox->dialers, NULL);
    programs_clear(&sandbox->programs);
    /* A cut replaces the proxy. A query that got SERVFAIL from it is resent to the next one. */
    if (!sandbox->cut) {
        free(sandbox->dns_attempts);
        sandbox->dns_attempts = NULL;
    }
}
