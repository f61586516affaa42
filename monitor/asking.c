#include "monitor/asking.h"

#include "base/clock.h"
#include "monitor/sandbox.h"
#include "rules/gates.h"

#include <stdlib.h>

/* Each attempt costs the supervisor a verdict and two messages. */
#define ATTEMPTS_PER_SECOND 200
#define SUPERVISOR_BACKLOG_MAX (512 * 1024)

struct ask_wait {
    struct proxy_call call;
    struct list link;
    uint64_t number, flow;
    struct destination to;
    bool is_request;
};

struct connection_approval {
    struct list link;
    uint64_t flow, given_us;
    struct destination to;
};

void asking_init(struct asking *asking)
{
    *asking = (struct asking){0};
    list_init(&asking->waits);
    list_init(&asking->approvals);
}

static void approval_free(struct asking *asking, struct connection_approval *approval)
{
    asking->approval_count--;
    list_remove(&approval->link);
    free(approval);
}

static struct connection_approval *approval_find(struct asking *asking, uint64_t flow)
{
    LIST_EACH (link, &asking->approvals) {
        struct connection_approval *approval = CONTAINER_OF(link, struct connection_approval, link);
        if (clock_monotonic_us() - approval->given_us > APPROVAL_SECONDS * 1000000ULL)
            approval_free(asking, approval);
        else if (approval->flow == flow)
            return approval;
    }
    return NULL;
}

bool asking_is_approved(struct asking *asking, uint64_t flow, const struct destination *to)
{
    const struct connection_approval *approval = approval_find(asking, flow);
    return approval && host_equal(&approval->to.host, &to->host) && approval->to.port == to->port &&
           approval->to.protocol == to->protocol;
}

void asking_end_approval(struct asking *asking, uint64_t flow)
{
    struct connection_approval *approval = approval_find(asking, flow);
    if (approval)
        approval_free(asking, approval);
}

void asking_end_approvals(struct asking *asking)
{
    LIST_EACH (link, &asking->approvals)
        approval_free(asking, CONTAINER_OF(link, struct connection_approval, link));
}

static bool approve(struct asking *asking, const struct ask_wait *wait)
{
    asking_end_approval(asking, wait->flow);
    struct connection_approval *approval =
        asking->approval_count < ASK_WAITS_MAX ? malloc(sizeof *approval) : NULL;
    if (!approval)
        return false;
    *approval = (struct connection_approval){
        .flow = wait->flow, .given_us = clock_monotonic_us(), .to = wait->to};
    list_append(&asking->approvals, &approval->link);
    asking->approval_count++;
    return true;
}

static void wait_finish(struct ask_wait *wait, struct verdict verdict, const char *detail)
{
    struct monitor_sandbox *sandbox = wait->call.sandbox;
    monitor_reply(sandbox, &(struct monitor_reply){wait->call.id, verdict, .detail = detail}, -1);
    sandbox->asking.wait_count--;
    list_remove(&wait->link);
    proxy_call_end(&wait->call);
}

static void wait_abandon(struct proxy_call *call)
{
    struct ask_wait *wait = CONTAINER_OF(call, struct ask_wait, call);
    monitor_report(call->sandbox->monitor, (struct ipc_report){.type = REPORT_WAIT_ENDED,
                                                               .handle = call->sandbox->handle,
                                                               .wait = wait->number});
    wait_finish(wait, verdict_deny(REASON_NO_RULE), NULL);
}

/* Returns whether a person may be asked. If not, fills in the reply. */
static bool may_ask(struct monitor_sandbox *sandbox, const struct ask_request *request,
                    struct monitor_reply *reply)
{
    const struct destination *to = &request->to;
    struct monitor *monitor = sandbox->monitor;
    struct log_decision admission = {.verdict.decision = DECISION_ALLOW};
    if (!monitor_admit(sandbox, &admission)) {
        *reply = (struct monitor_reply){reply->id, admission.verdict, .detail = admission.detail};
        return false;
    }
    if (sandbox->asking.wait_count == ASK_WAITS_MAX || !monitor->supervisor ||
        channel_backlog(monitor->supervisor) > SUPERVISOR_BACKLOG_MAX ||
        !token_bucket_take(&sandbox->asking.rate, ATTEMPTS_PER_SECOND, ASK_WAITS_MAX)) {
        reply->verdict = verdict_deny(REASON_LIMIT);
        reply->detail = "too many attempts need a person's answer";
        return false;
    }
    /* A request's verdict can be costly, and the supervisor reaches it in any case. */
    if (!ask_request_info(request) && !gates_needs_yes(sandbox->policy, to, NULL)) {
        reply->verdict = policy_judge_connection(sandbox->policy, to);
        reply->verdict.reason =
            verdict_passes(reply->verdict) ? REASON_RULE : reply->verdict.reason;
        return false;
    }
    /* Only the monitor knows the host's own addresses, which are internal. */
    if (to->host.address.version && host_net_is_own(&monitor->network, &to->host.address)) {
        reply->verdict = policy_judge_address(sandbox->policy, to, &to->host.address, true);
        return verdict_passes(reply->verdict);
    }
    return true;
}

void asking_serve(struct monitor_sandbox *sandbox, uint32_t id, const struct ask_request *request)
{
    struct monitor_reply reply = {.id = id};
    if (!may_ask(sandbox, request, &reply)) {
        monitor_reply(sandbox, &reply, -1);
        return;
    }
    struct ask_wait *wait = malloc(sizeof *wait);
    if (!wait) {
        monitor_reply(sandbox,
                      &(struct monitor_reply){id, verdict_deny(REASON_LIMIT),
                                              .detail = "the monitor is out of memory"},
                      -1);
        return;
    }
    *wait = (struct ask_wait){.number = ++sandbox->monitor->last_wait,
                              .flow = request->flow,
                              .to = request->to,
                              .is_request = ask_request_info(request) != NULL};
    proxy_call_begin(&wait->call, sandbox, id, NULL, wait_abandon);
    list_append(&sandbox->asking.waits, &wait->link);
    sandbox->asking.wait_count++;
    const struct process_info *process = programs_get(sandbox, &request->socket);
    monitor_report(sandbox->monitor,
                   (struct ipc_report){.type = REPORT_ASK,
                                       .process = process ? *process : (struct process_info){0},
                                       .handle = sandbox->handle,
                                       .wait = wait->number,
                                       .ask = *request});
}

void asking_cancel(struct monitor_sandbox *sandbox, uint32_t id)
{
    LIST_EACH (link, &sandbox->asking.waits) {
        struct ask_wait *wait = CONTAINER_OF(link, struct ask_wait, link);
        if (wait->call.id == id)
            wait_abandon(&wait->call);
    }
}

static void take_answer(struct monitor_sandbox *sandbox, struct ask_wait *wait,
                        const struct answer_command *answer)
{
    if (sandbox->cut)
        wait_finish(wait, verdict_deny(REASON_CUT), NULL);
    else if (answer->outcome == WAIT_JUDGE_AGAIN)
        wait_finish(wait, (struct verdict){DECISION_ALLOW, REASON_RULE, NULL}, NULL);
    else if (answer->outcome != WAIT_APPROVED)
        wait_finish(wait, verdict_deny(REASON_NO_RULE), answer->detail);
    else if (wait->is_request || approve(&sandbox->asking, wait))
        wait_finish(wait, (struct verdict){DECISION_ALLOW, REASON_APPROVED, NULL}, NULL);
    else
        wait_finish(wait, verdict_deny(REASON_LIMIT), "too many approved connections are unused");
}

void asking_take_answer(struct monitor_sandbox *sandbox, const struct answer_command *answer)
{
    LIST_EACH (link, &sandbox->asking.waits) {
        struct ask_wait *wait = CONTAINER_OF(link, struct ask_wait, link);
        if (wait->number == answer->wait) {
            take_answer(sandbox, wait, answer);
            return;
        }
    }
}
