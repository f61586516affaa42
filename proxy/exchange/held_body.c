#include "proxy/exchange/held_body.h"

#include "audit/deny_message.h"
#include "base/clock.h"
#include "proxy/exchange/local_reply.h"
#include "proxy/exchange/session.h"
#include "rules/suggest.h"
#include "wire/body/git_push.h"
#include "wire/body/inference.h"
#include "wire/body/mcp.h"
#include "wire/body/request_body.h"

#include <stdlib.h>

/* Measuring the heap costs more than reading a small body does. */
#define UNMEASURED_BYTES_MAX ((size_t)64 * 1024)
/* Denied actions of one request that get a record, and a full explanation in the reply. */
#define DENIALS_SHOWN_MAX 16

struct held_body {
    struct body_reading reading;
    uint64_t began_us;
    size_t reserved; /* in the upload's buffer */
    bool is_read;
    size_t record_position, denials_recorded;
};

void held_body_free(struct held_body *held)
{
    if (held)
        reading_free(&held->reading);
    free(held);
}

static const struct policy *policy_of(const struct http_session *session)
{
    return flow_policy(session->flow);
}

static enum request_api required_api(const struct http_session *session,
                                     const struct http_request *request)
{
    return policy_body_api(policy_of(session), flow_to(session->flow), &request->info);
}

static bool has_memory(void *memory, size_t bytes)
{
    return bytes <= UNMEASURED_BYTES_MAX || memory_has_room(memory, bytes);
}

static bool reserve(struct held_body *held, const struct message *head, struct body *upload)
{
    size_t length = body_peek(upload).length;
    bool is_known = upload->has_length && request_body_is_held_whole(held->reading.api, head);
    size_t wanted = size_min(is_known ? (size_t)head->length : 2 * length, BODY_SIZE_MAX);
    if (length < held->reserved || wanted <= length)
        return true;
    held->reserved = wanted;
    return reading_reserve(&held->reading, wanted) &&
           (buffer_reserve(&upload->bytes, wanted - length) ||
            reading_refuse(&held->reading, 503, HTTP_FAULT_MEMORY.detail));
}

static enum parse_result read_more(struct http_session *session, struct http_request *request,
                                   struct body *upload)
{
    struct held_body *held = request->held;
    if (upload->failed)
        return PARSE_MORE; /* the client's side ends the exchange */
    enum parse_result result =
        request_body_read(&held->reading, &request->head, body_peek(upload), upload->ended);
    if (result != PARSE_MORE)
        return result;
    if (clock_monotonic_us() - held->began_us > HELD_BODY_SECONDS * 1000000ULL) {
        reading_refuse(&held->reading, 408, "the body took more than 30 seconds to arrive");
        return PARSE_BAD;
    }
    if (body_hold(upload, BODY_SIZE_MAX))
        task_schedule(session->task); /* there is room to read more */
    session_wake_after(session, 1);
    return reserve(held, &request->head, upload) ? PARSE_MORE : PARSE_BAD;
}

/* In audit mode a body is also read where no rule needs it, so that `learn` can be exact. */
static enum request_api wanted_api(const struct http_session *session,
                                   const struct http_request *request)
{
    enum request_api api = required_api(session, request);
    bool only_observes = api == API_NONE && request->verdict.decision == DECISION_AUDIT;
    return only_observes ? request_guess_api(&request->head) : api;
}

enum parse_result held_body_advance(struct http_session *session, struct http_request *request,
                                    struct body *upload, struct http_fault *fault)
{
    *fault = HTTP_FAULT_MEMORY;
    if (!request->held) {
        enum request_api api = wanted_api(session, request);
        if (api == API_NONE)
            return PARSE_DONE;
        if (!(request->held = calloc(1, sizeof *request->held)))
            return PARSE_BAD;
        reading_start(&request->held->reading, api);
        request->held->reading.has_memory = has_memory;
        request->held->reading.context = &flow_proxy(session->flow)->memory;
        request->held->began_us = clock_monotonic_us();
        request->info.api = api;
    }
    struct held_body *held = request->held;
    enum parse_result result = read_more(session, request, upload);
    if (result == PARSE_MORE)
        return PARSE_MORE;
    held->is_read = result == PARSE_DONE;
    if (required_api(session, request) == API_NONE) {
        request->info.api = held->is_read ? held->reading.api : API_NONE;
        return PARSE_DONE;
    }
    if (!held->is_read) {
        *fault = held->reading.fault;
        return PARSE_BAD;
    }
    /* Some servers merge trailers into the head, where one could say how to read the body. */
    upload->drops_trailers = true;
    message_free(&upload->trailers);
    /* A pack is not judged, and an origin that left it unread would take it for a request. */
    upload->ends_connection = held->reading.api == API_GIT && held->reading.action_count > 0;
    return request_body_set_type(held->reading.api, &request->head) ? PARSE_DONE : PARSE_BAD;
}

static bool next_action(const struct http_request *request, size_t *position, struct action *action)
{
    return request->held && request->held->is_read &&
           reading_next_action(&request->held->reading, position, action);
}

static struct verdict judge_action(const struct http_session *session,
                                   const struct http_request *request, struct action action)
{
    struct request_info info = request->info;
    info.action = action;
    return policy_judge_request(authorize_policy(session, request, action), flow_to(session->flow),
                                &info);
}

static bool action_needs_yes(const struct http_session *session, const struct http_request *request,
                             struct action action, struct verdict verdict)
{
    struct request_info info = request->info;
    info.action = action;
    return flow_needs_yes(session->flow, verdict, &info);
}

static bool is_overdue(uint64_t began_us)
{
    return clock_monotonic_us() - began_us > HELD_BODY_JUDGING_SECONDS * 1000000ULL;
}

struct verdict held_body_judge(const struct http_session *session, struct http_request *request)
{
    uint64_t began_us = clock_monotonic_us();
    size_t position = 0;
    struct action action = {0};
    next_action(request, &position, &action);
    request->info.action = action;
    struct verdict least = judge_action(session, request, action);
    bool asks = action_needs_yes(session, request, action, least);
    while ((verdict_passes(least) || asks) && next_action(request, &position, &action)) {
        struct verdict verdict = is_overdue(began_us) ? verdict_deny(REASON_LIMIT)
                                                      : judge_action(session, request, action);
        /* Nobody is asked about one action if another is denied anyway. */
        bool asks_now = action_needs_yes(session, request, action, verdict);
        if (asks ? !verdict_passes(verdict) && !asks_now
                 : verdict.decision != DECISION_ALLOW && verdict.decision != least.decision) {
            asks = asks_now;
            least = verdict;
            request->info.action = action;
        }
    }
    return least;
}

bool held_body_is_stale(const struct http_session *session, const struct http_request *request)
{
    enum request_api api = required_api(session, request);
    return api != API_NONE && (!request->held || request->info.api != api);
}

bool held_body_next_record(const struct http_session *session, struct http_request *request,
                           struct log_decision *record)
{
    struct held_body *held = request->held;
    bool is_denied = !verdict_passes(request->verdict);
    uint64_t began_us = clock_monotonic_us();
    struct action action;
    while (held && next_action(request, &held->record_position, &action)) {
        if (is_denied && (held->denials_recorded + 1 == DENIALS_SHOWN_MAX || is_overdue(began_us)))
            return false;
        struct verdict verdict = judge_action(session, request, action);
        if (action.name.data == request->info.action.name.data ||
            (is_denied && verdict_passes(verdict)))
            continue;
        held->denials_recorded += is_denied;
        record->verdict = verdict;
        record->request.action = action;
        record->uncounted = true;
        return true;
    }
    return false;
}

struct ref_explainer {
    const struct http_session *session;
    const struct http_request *request;
    uint64_t began_us;
    size_t shown;
};

static void explain_ref(void *context, struct action action, struct buffer *out)
{
    struct ref_explainer *explainer = context;
    struct request_info info = explainer->request->info;
    info.action = action;
    buffer_add(out, TEXT("postern: "));
    if (explainer->request->verdict.reason == REASON_LIMIT) {
        buffer_add(out, TEXT("judging the refs took too long; push fewer at once"));
        return;
    }
    if (explainer->shown == DENIALS_SHOWN_MAX || is_overdue(explainer->began_us)) {
        buffer_add(out, TEXT("not pushed"));
        return;
    }
    struct refusal refusal = {judge_action(explainer->session, explainer->request, action),
                              flow_to(explainer->session->flow), &info, NULL};
    if (verdict_passes(refusal.verdict)) {
        buffer_add(out, TEXT("not pushed, as another ref was denied"));
        return;
    }
    explainer->shown++;
    suggest_line(&refusal, out);
}

/* Returns the content's type, or NULL if the client expects no form of its own. */
static const char *compose_content(const struct http_session *session,
                                   const struct http_request *request,
                                   const struct log_decision *record, unsigned *status,
                                   struct buffer *content)
{
    CLEANUP(buffer_free) struct buffer words = BUFFER(DENY_MESSAGE_MAX);
    bool is_required = request->held && required_api(session, request) != API_NONE;
    const struct body_reading *reading = is_required ? &request->held->reading : NULL;
    /* Then the body was read, and one of its actions is what the policy denies. */
    bool denies_action =
        !verdict_passes(request->verdict) && request->info.action.kind != ACTION_NONE;
    if (reading && reading->api == API_GIT) {
        if (!denies_action || !reading->wants_report)
            return NULL;
        *status = 200;
        git_push_refuse(reading, explain_ref,
                        &(struct ref_explainer){session, request, clock_monotonic_us(), 0},
                        content);
        return "application/x-git-receive-pack-result";
    }
    bool is_mcp = reading && reading->api == API_MCP;
    if (!reading && !policy_has_model_at(policy_of(session), &record->to.host))
        return NULL;
    buffer_add(&words, TEXT("postern: "));
    deny_message(record, &words);
    if (!is_mcp) {
        inference_refuse(*status, buffer_text(&words), local_reply_code(record), content);
        return "application/json";
    }
    /* An MCP client takes any other status for a failure of the transport. */
    if (denies_action && buffer_length(&reading->ids) > 0)
        *status = 200;
    mcp_refuse(reading, buffer_text(&words), local_reply_code(record), content);
    return "application/json";
}

bool held_body_compose_reply(const struct http_session *session, const struct http_request *request,
                             const struct log_decision *record, unsigned status,
                             struct message *reply, struct body *body)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(BODY_WINDOW_MAX);
    unsigned own_status = status;
    const char *type = compose_content(session, request, record, &own_status, &content);
    if (!type || content.failed)
        return local_reply_compose(record, status, &request->head, reply, body);
    return local_reply_fill(record, own_status, type, buffer_text(&content), &request->head, reply,
                            body);
}
