#include "monitor/held_requests.h"

#include "base/clock.h"
#include "monitor/sandbox.h"

#include <stdlib.h>
#include <string.h>

#define HELD_MAX 512
#define HELD_BYTES_MAX (1024 * 1024)

struct held_request {
    struct list link;
    uint64_t flow;
    uint32_t id;
    bool awaits_search;
    struct client_socket socket;
    size_t size;
    char bytes[];
};

static uint64_t flow_of(const struct proxy_request *request)
{
    switch (request->type) {
    case REQUEST_DECISION:
        return request->decision.flow;
    case REQUEST_DIAL:
        return request->dial.flow;
    case REQUEST_ASK:
        return request->ask.flow;
    case REQUEST_CLOSE:
        return request->close.flow;
    case REQUEST_RESPONSE:
        return request->response.flow;
    default:
        return 0;
    }
}

/* The socket that the request's record is about, or NULL; and the record's likely verdict. */
static const struct client_socket *subject_of(const struct monitor_sandbox *sandbox,
                                              const struct proxy_request *request,
                                              struct verdict *verdict)
{
    switch (request->type) {
    case REQUEST_DECISION:
        *verdict = request->decision.verdict;
        return &request->decision.socket;
    case REQUEST_LOOKUP:
        *verdict = policy_judge_name(sandbox->policy, &request->lookup.name);
        return &request->lookup.socket;
    case REQUEST_DIAL:
        *verdict = request->dial.purpose == DIAL_HOST_PORT
                       ? (struct verdict){DECISION_ALLOW, REASON_HOST_PORT, NULL}
                       : policy_judge_connection(sandbox->policy, &request->dial.to);
        return &request->dial.socket;
    case REQUEST_ASK:
        *verdict = verdict_deny(REASON_ASK_RULE);
        return &request->ask.socket;
    default:
        return NULL;
    }
}

static struct held_request *oldest(const struct held_requests *held)
{
    return CONTAINER_OF(held->queue.next, struct held_request, link);
}

static bool must_follow(const struct held_requests *held, const struct proxy_request *request)
{
    uint64_t flow = flow_of(request);
    LIST_EACH (link, &held->queue) {
        const struct held_request *earlier = CONTAINER_OF(link, struct held_request, link);
        if (held->cut_us || (flow && earlier->flow == flow) ||
            (request->id && earlier->id == request->id))
            return true;
    }
    return false;
}

static void serve_oldest(struct monitor_sandbox *sandbox)
{
    struct held_requests *held = &sandbox->held;
    CLEANUP(pointer_free) struct held_request *item = oldest(held);
    struct proxy_request request;
    list_remove(&item->link);
    held->bytes -= item->size;
    if (--held->count == 0)
        held->cut_us = 0;
    INVARIANT(proxy_request_decode((struct text){item->bytes, item->size}, &request));
    if (!held->serve(sandbox, &request) && sandbox->proxy)
        monitor_drop_proxy(sandbox, "it made a request that is not allowed");
}

static void release(struct task *task)
{
    struct monitor_sandbox *sandbox = CONTAINER_OF(task, struct monitor_sandbox, held.release);
    struct held_requests *held = &sandbox->held;
    deadline_stop(&held->deadline);
    while (held->count) {
        const struct held_request *item = oldest(held);
        uint64_t due = item->awaits_search ? programs_search(sandbox, &item->socket) : 0;
        uint64_t now = clock_monotonic_us();
        due = held->cut_us && held->cut_us < due ? held->cut_us : due;
        if (due > now) {
            deadline_set(&held->deadline, (double)(due - now) / 1e6);
            return;
        }
        serve_oldest(sandbox);
    }
}

void held_requests_init(struct monitor_sandbox *sandbox, request_server *serve)
{
    struct held_requests *held = &sandbox->held;
    *held = (struct held_requests){.serve = serve};
    list_init(&held->queue);
    task_init(&held->release, &sandbox->monitor->scheduler, release);
    deadline_init(&held->deadline, &held->release);
}

void held_requests_flush(struct monitor_sandbox *sandbox)
{
    while (sandbox->held.count)
        serve_oldest(sandbox);
    task_cancel(&sandbox->held.release);
    deadline_stop(&sandbox->held.deadline);
}

bool held_requests_submit(struct monitor_sandbox *sandbox, struct proxy_request *request,
                          struct text bytes)
{
    struct held_requests *held = &sandbox->held;
    struct verdict verdict = {0};
    const struct client_socket *socket =
        sandbox->programs.mode == PROGRAMS_NONE ? NULL : subject_of(sandbox, request, &verdict);
    bool awaits = socket && programs_wanted(sandbox, verdict) && programs_search(sandbox, socket);
    bool cuts = socket && !sandbox->cut && !verdict_passes(verdict) &&
                policy_cuts_on(sandbox->policy, verdict.reason);
    if (!awaits && !must_follow(held, request))
        return held->serve(sandbox, request);
    struct held_request *item = malloc(sizeof *item + bytes.length);
    if (!item) {
        held_requests_flush(sandbox);
        return held->serve(sandbox, request);
    }
    *item = (struct held_request){
        .flow = flow_of(request), .id = request->id, .awaits_search = awaits, .size = bytes.length};
    if (awaits)
        item->socket = *socket;
    memcpy(item->bytes, bytes.data, bytes.length);
    list_append(&held->queue, &item->link);
    held->count++;
    held->bytes += bytes.length;
    if (cuts && !held->cut_us)
        held->cut_us = clock_monotonic_us() + PROCESS_CUT_WAIT_US;
    while (held->count > HELD_MAX || held->bytes > HELD_BYTES_MAX)
        serve_oldest(sandbox);
    task_schedule(&held->release);
    return true;
}
