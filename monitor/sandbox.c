#include "monitor/sandbox.h"

#include "audit/deny_message.h"
#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Hints can be done without, as the log has the same facts. */
#define HINT_BACKLOG_MAX (256 * 1024)

void proxy_call_begin(struct proxy_call *call, struct monitor_sandbox *sandbox, uint32_t id,
                      void (*run)(struct task *), void (*abandon)(struct proxy_call *))
{
    *call = (struct proxy_call){.sandbox = sandbox, .id = id, .abandon = abandon};
    task_init(&call->task, &sandbox->monitor->scheduler, run);
    list_append(&sandbox->calls, &call->link);
}

void proxy_call_end(struct proxy_call *call)
{
    task_cancel(&call->task);
    log_wait_cancel(&call->log_wait);
    list_remove(&call->link);
    free(call);
}

void monitor_note_change(struct monitor_sandbox *sandbox)
{
    list_append(&sandbox->monitor->changed, &sandbox->changed_link);
}

void monitor_begin_writing(struct monitor *monitor)
{
    monitor->status->writing_since_us = clock_monotonic_us();
}

void monitor_end_writing(struct monitor *monitor)
{
    monitor->status->writing_since_us = 0;
}

void monitor_report(struct monitor *monitor, struct ipc_report report)
{
    if (monitor->supervisor && !ipc_report_send(monitor->supervisor, &report)) {
        warn_user("a monitor has no memory for a message to its supervisor");
        ev_break(monitor->scheduler.loop, EVBREAK_ALL);
    }
}

/* Its calls stay until the supervisor says that the proxy has exited, but get no reply. */
void monitor_drop_proxy(struct monitor_sandbox *sandbox, const char *fault)
{
    channel_free(sandbox->proxy);
    sandbox->proxy = NULL;
    list_remove(&sandbox->proxy_link);
    monitor_note_change(sandbox);
    if (fault)
        monitor_report(sandbox->monitor, (struct ipc_report){.type = REPORT_BAD_PROXY,
                                                             .handle = sandbox->handle,
                                                             .error = fault});
}

void monitor_reply(struct monitor_sandbox *sandbox, struct monitor_reply *reply, int fd)
{
    sandbox->replies_owed -= reply->id != 0;
    monitor_note_change(sandbox);
    if (sandbox->proxy && !monitor_reply_send(sandbox->proxy, reply, fd))
        monitor_drop_proxy(sandbox, "it does not read its replies, or there is no memory for them");
}

bool monitor_admit(struct monitor_sandbox *sandbox, struct log_decision *decision)
{
    if (!verdict_passes(decision->verdict))
        return false;
    const char *refusal = sandbox->cut ? NULL : sandbox_log_refusal(&sandbox->log);
    if (!sandbox->cut && !refusal)
        return true;
    decision->verdict = verdict_deny(sandbox->cut ? REASON_CUT : REASON_LIMIT);
    decision->detail = refusal;
    decision->error = decision->secret = NULL;
    decision->quiet = false;
    return false;
}

static void send_hint(struct monitor_sandbox *sandbox, struct hint_report hint)
{
    struct channel *supervisor = sandbox->monitor->supervisor;
    struct ipc_report report = {.type = REPORT_HINT, .handle = sandbox->handle, .hint = hint};
    if (sandbox->wants_hints && supervisor && channel_backlog(supervisor) < HINT_BACKLOG_MAX) {
        bool sent UNUSED = ipc_report_send(supervisor, &report);
    }
}

void monitor_warn(struct monitor_sandbox *sandbox, const char *key, const char *text)
{
    send_hint(sandbox, (struct hint_report){HINT_WARNING, text_of(key), .text = text_of(text)});
}

static enum hint_kind hint_kind_of(const struct log_decision *decision)
{
    if (!verdict_passes(decision->verdict))
        return HINT_DENIED;
    bool parent_might_help = !decision->parent && decision->verdict.reason != REASON_HOST_PORT &&
                             strcmp(decision->error, "certificate") != 0;
    return parent_might_help ? HINT_DIAL_FAILED : HINT_WARNING;
}

static void give_hint(struct monitor_sandbox *sandbox, const struct log_decision *decision)
{
    if (!sandbox->wants_hints || decision->quiet ||
        (verdict_passes(decision->verdict) && !decision->error))
        return;
    CLEANUP(buffer_free) struct buffer key = BUFFER(DENY_MESSAGE_MAX);
    CLEANUP(buffer_free) struct buffer text = BUFFER(DENY_MESSAGE_MAX);
    deny_message_destination(decision, &key);
    deny_message(decision, &text);
    /* A grant is an allow rule, so it is no remedy where another flag is needed. */
    CLEANUP(buffer_free) struct buffer flag = BUFFER(DENY_MESSAGE_MAX);
    struct text grant =
        deny_message_flag(decision, &flag) && !flag.failed ? buffer_text(&flag) : TEXT("");
    if (!text_equal(text_split(&grant, ' '), TEXT("--allow")) || grant.length > HINT_TEXT_MAX / 2)
        grant = TEXT("");
    if (!key.failed && !text.failed)
        send_hint(sandbox, (struct hint_report){hint_kind_of(decision), buffer_text(&key),
                                                buffer_text(&text), grant});
}

static void cut_by_policy(struct monitor_sandbox *sandbox, enum reason reason)
{
    char fields[128];
    (void)snprintf(fields, sizeof fields,
                   ",\"action\":\"cut\",\"reason\":\"%s\",\"detail\":\"cut_on\"",
                   reason_name(reason));
    sandbox->cut = true;
    sandbox->log.ledger.cut = 1;
    sandbox_log_fields(&sandbox->log, EVENT_POLICY, clock_wall_ms(), text_of(fields));
    monitor_reply(sandbox, &(struct monitor_reply){.verdict = verdict_deny(REASON_CUT)}, -1);
    monitor_report(sandbox->monitor,
                   (struct ipc_report){.type = REPORT_CUT, .handle = sandbox->handle});
}

bool monitor_log_decision(struct monitor_sandbox *sandbox, const struct log_decision *judged)
{
    struct log_decision attributed = *judged;
    const struct log_decision *decision = &attributed;
    if (!decision->process && programs_wanted(sandbox, decision->verdict))
        attributed.process = programs_get(sandbox, &decision->socket);
    bool passes = verdict_passes(decision->verdict);
    struct log_decision expected;
    if (!passes && policy_is_quiet(sandbox->policy, decision->verdict, &decision->to,
                                   decision->request.method.length ? &decision->request : NULL)) {
        expected = *decision;
        expected.quiet = expected.uncounted = true;
        decision = &expected;
    }
    enum log_outcome outcome = sandbox_log_decision(&sandbox->log, decision);
    monitor_note_change(sandbox);
    if (outcome == RECORD_QUEUED)
        give_hint(sandbox, decision);
    if (!passes && !decision->is_deferred && !sandbox->cut &&
        policy_cuts_on(sandbox->policy, decision->verdict.reason))
        cut_by_policy(sandbox, decision->verdict.reason);
    return passes && outcome != RECORD_LOST;
}
