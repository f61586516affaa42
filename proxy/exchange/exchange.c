#include "proxy/exchange/exchange.h"

#include "base/clock.h"
#include "proxy/exchange/authorize.h"
#include "proxy/exchange/held_body.h"
#include "proxy/exchange/local_reply.h"
#include "proxy/exchange/reply_filter.h"
#include "proxy/exchange/upstream.h"
#include "rules/method.h"

#include "wire/http/method_override.h"

#include <stdlib.h>

#define RETRIES_MAX 4
#define INTERIMS_MAX 16
#define HOLD_SECONDS 1
#define RECORDS_AT_ONCE 64
#define UPGRADE_REQUIRED 426

/* Only exchange_retry goes back, to CONNECTING. Any state can lead to DONE. */
enum exchange_state {
    EXCHANGE_HEAD,       /* the head is arriving */
    EXCHANGE_HELD,       /* the verdict depends on something that has not come yet */
    EXCHANGE_READING,    /* it depends on what the body holds */
    EXCHANGE_ASKING,     /* it depends on a person's answer; then it is judged again */
    EXCHANGE_CONNECTING, /* the policy allows it, and it waits for a connection */
    EXCHANGE_LOGGING,    /* its record is queued */
    EXCHANGE_SENT,       /* its bytes may go to the origin */
    EXCHANGE_DONE,
};

struct exchange {
    enum exchange_state state;
    struct http_session *session;
    struct http_request *request; /* NULL once it is DONE, so that an unread reply costs little */
    struct body upload, download;
    struct buffer late_reply; /* Postern's own, while the client finishes its upload */
    struct stream client, origin;
    struct upstream *upstream;
    struct reply_filter *filter; /* from when it is sent, if the host is a secret's */
    struct monitor_call question;
    bool asks_for_connection;

    /* Set by exchange_decide alone. */
    struct verdict verdict;
    struct monitor_call log_call; /* brings the monitor's verdict on the record */
    bool logged, passed;

    struct address address;
    enum parent_dial parent;
    struct log_response summary;
    uint64_t began_us, sent_us;
    unsigned retries, interims;
    bool has_response;
};

struct exchange *exchange_new(struct http_session *session)
{
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange || !(exchange->request = http_request_new())) {
        free(exchange);
        return NULL;
    }
    exchange->session = session;
    exchange->log_call.owner = session->task;
    exchange->client.exchange = exchange->origin.exchange = exchange;
    exchange->began_us = clock_monotonic_us();
    exchange->summary.request_id = session_add(session, exchange);
    return exchange;
}

static void exchange_detach(struct exchange *exchange)
{
    if (exchange->upstream)
        upstream_detach(exchange->upstream, exchange);
    exchange->upstream = NULL;
}

void exchange_finish(struct exchange *exchange)
{
    exchange_detach(exchange);
    flow_stop_asking(exchange->session->flow, &exchange->question);
    exchange->state = EXCHANGE_DONE;
    body_discard(&exchange->upload);
    http_request_free(exchange->request);
    exchange->request = NULL;
}

static struct log_decision exchange_record(const struct exchange *exchange, const char *error,
                                           const char *detail)
{
    struct http_request *request = exchange->request;
    return (struct log_decision){
        .event = EVENT_REQUEST,
        .verdict = exchange->verdict,
        .request_id = exchange->summary.request_id,
        .request = request->info,
        .secret = buffer_length(&request->secrets) ? buffer_string(&request->secrets) : NULL,
        .address = exchange->address,
        .parent = exchange->parent,
        .error = error,
        .detail = detail,
        .uncounted = exchange->logged && verdict_passes(exchange->verdict),
    };
}

/* Answers with `status`. If that is 0, or it is too late for a reply, breaks the response. */
static void exchange_abort(struct exchange *exchange, struct log_decision record, unsigned status)
{
    CLEANUP(message_free) struct message reply = {0};
    struct body *download = &exchange->download;
    bool replies = status && !exchange->has_response;
    exchange->summary.error = record.error                            ? record.error
                              : record.verdict.reason == REASON_LIMIT ? "limit"
                                                                      : "policy";
    if (replies) {
        session_complete_record(exchange->session, &record);
        replies = held_body_compose_reply(exchange->session, exchange->request, &record, status,
                                          &reply, download);
    }
    download->failed |= !download->ended || exchange->summary.status == 101;
    /* git stalls or fails if a successful reply ends while it is still sending its pack. */
    if (replies && reply.status == 200 && !exchange->upload.ended) {
        exchange->late_reply = download->bytes;
        download->bytes = BUFFER(0);
        download->ended = false;
    }
    exchange_finish(exchange);
    exchange->has_response |= replies;
    if (replies)
        session_send_head(exchange->session, exchange, &reply);
}

struct decision_made {
    struct verdict verdict;
    const char *error; /* the verdict passes, but the request cannot be delivered */
    const char *detail;
    unsigned status; /* of Postern's reply, if the request goes no further; 0 for no reply */
    bool is_counted; /* by the record of the dial that was denied */
};

/* The one place that sets a request's verdict. Every verdict is logged. */
static void exchange_decide(struct exchange *exchange, struct decision_made made)
{
    exchange->verdict = made.verdict;
    struct log_decision record = exchange_record(exchange, made.error, made.detail);
    /* At this status, a model's client repeats the request over HTTP, and that one is counted. */
    record.uncounted |= made.status == UPGRADE_REQUIRED;
    record.quiet = (made.error && !made.status) || made.status == UPGRADE_REQUIRED;
    record.uncounted |= made.is_counted;
    bool goes_on = verdict_passes(made.verdict) && !made.error;
    session_log_request(exchange->session, &record, goes_on ? &exchange->log_call : NULL);
    struct log_decision other = record;
    while (!verdict_passes(exchange->request->verdict) &&
           held_body_next_record(exchange->session, exchange->request, &other))
        session_log_request(exchange->session, &other, NULL);
    exchange->logged = true;
    exchange->passed |= verdict_passes(made.verdict);
    if (goes_on)
        exchange->state = EXCHANGE_LOGGING;
    else
        exchange_abort(exchange, record, made.status);
}

static void exchange_deny(struct exchange *exchange, struct verdict verdict,
                          struct http_fault fault)
{
    INVARIANT(!verdict_passes(verdict));
    exchange_decide(exchange, (struct decision_made){verdict, NULL, fault.detail,
                                                     fault.status ? fault.status : 403, false});
}

void exchange_reject(struct exchange *exchange, struct http_fault fault)
{
    if (exchange->state != EXCHANGE_DONE)
        exchange_deny(exchange, local_reply_verdict(fault), fault);
}

static void exchange_connect(struct exchange *exchange)
{
    exchange->state = EXCHANGE_CONNECTING;
    exchange->upstream = session_attach(exchange->session, exchange);
    if (!exchange->upstream)
        exchange_reject(exchange, HTTP_FAULT_MEMORY);
}

static const struct request_info *asked_request(const struct exchange *exchange)
{
    return exchange->asks_for_connection ? NULL : &exchange->request->info;
}

/* Asks a person, if a yes is all that the request's verdict lacks. */
static bool exchange_ask(struct exchange *exchange)
{
    struct flow *flow = exchange->session->flow;
    exchange->asks_for_connection = !verdict_passes(flow_verdict(flow));
    if (!flow_needs_yes(flow, exchange->request->verdict, asked_request(exchange)))
        return false;
    exchange->state = EXCHANGE_ASKING;
    flow_ask(flow, &exchange->question, asked_request(exchange));
    return true;
}

/* With no `detail`, the request is not under way yet, and so may wait for an answer. */
static bool exchange_judge_again(struct exchange *exchange, const char *detail)
{
    struct http_request *request = exchange->request;
    request->verdict = authorize_again(exchange->session, request);
    if (verdict_passes(request->verdict))
        return true;
    if (detail || !exchange_ask(exchange))
        exchange_deny(exchange, request->verdict, (struct http_fault){0, detail});
    return false;
}

/* Every request whose head passes comes this way to exchange_connect. */
static void exchange_read_body(struct exchange *exchange)
{
    struct http_request *request = exchange->request;
    struct http_fault fault;
    exchange->state = EXCHANGE_READING;
    enum parse_result result =
        held_body_advance(exchange->session, request, &exchange->upload, &fault);
    if (result == PARSE_BAD)
        exchange_reject(exchange, fault);
    else if (result == PARSE_MORE && message_remove_named(&request->head, TEXT("expect")))
        session_send_head(exchange->session, exchange,
                          &(struct message){.status = 100, .version = 11});
    else if (result == PARSE_DONE && (!request->held || exchange_judge_again(exchange, NULL)))
        exchange_connect(exchange);
}

static void exchange_judge_head(struct exchange *exchange)
{
    struct http_request *request = exchange->request;
    struct http_fault fault = {0};
    request->verdict = authorize_request(exchange->session, request, &fault);
    /* Some servers merge trailers into the head, and trailers come after the verdict. */
    exchange->upload.drops_trailers = request->exclusive;
    if (request->exclusive)
        message_free(&exchange->upload.trailers); /* they may have come while a person was asked */
    if (request->verdict.reason == REASON_UNSUPPORTED && request->info.websocket)
        fault.status = UPGRADE_REQUIRED;
    if (!verdict_passes(request->verdict)) {
        if (!exchange_ask(exchange))
            exchange_deny(exchange, request->verdict, fault);
    } else if (request->body_is_unknown) {
        exchange->state = EXCHANGE_HELD;
        exchange->request->held_us = clock_monotonic_us();
        session_wake_after(exchange->session, HOLD_SECONDS);
    } else {
        exchange_read_body(exchange);
    }
}

void exchange_begin(struct exchange *exchange)
{
    INVARIANT(exchange->state == EXCHANGE_HEAD);
    body_start(&exchange->upload, &exchange->request->head);
    exchange_judge_head(exchange);
}

static void exchange_deny_stale(struct exchange *exchange)
{
    exchange_deny(exchange, verdict_deny(REASON_NO_RULE),
                  (struct http_fault){0, "the policy has changed, and now needs the body read"});
}

static void exchange_await_answer(struct exchange *exchange)
{
    struct http_session *session = exchange->session;
    struct http_request *request = exchange->request;
    const struct monitor_reply *reply = &exchange->question.reply;
    enum ask_state state =
        flow_await_answer(session->flow, &exchange->question, asked_request(exchange));
    if (state == ASK_WAITING) {
        if (session->client->ended || flow_proxy(session->flow)->workload_gone)
            exchange_deny(exchange, request->verdict, (struct http_fault){0, ASK_CLIENT_LEFT});
    } else if (state == ASK_REFUSED) {
        exchange_deny(exchange, reply->verdict, (struct http_fault){0, reply->detail});
    } else if (state == ASK_APPROVED && !exchange->asks_for_connection &&
               !authorize_note_yes(request)) {
        exchange_deny(exchange, verdict_deny(REASON_LIMIT),
                      (struct http_fault){0, "too many of its actions need a person's yes"});
    } else if (!request->held) {
        exchange_judge_head(exchange);
    } else if (held_body_is_stale(session, request)) {
        exchange_deny_stale(exchange);
    } else if (exchange_judge_again(exchange, NULL)) {
        exchange_connect(exchange);
    }
}

void exchange_advance(struct exchange *exchange)
{
    if (exchange->state == EXCHANGE_ASKING) {
        exchange_await_answer(exchange);
        return;
    }
    if (exchange->late_reply.data && (exchange->upload.ended || exchange->upload.failed)) {
        exchange->download.bytes = exchange->late_reply;
        exchange->download.ended = true;
        exchange->late_reply = BUFFER(0);
    }
    if (exchange->state == EXCHANGE_READING)
        exchange_read_body(exchange);
    if (exchange->state != EXCHANGE_HELD)
        return;
    struct http_request *request = exchange->request;
    const struct body *upload = &exchange->upload;
    if (!upload->ended && !body_peek(upload).length &&
        clock_monotonic_us() - request->held_us < HOLD_SECONDS * 1000000ULL)
        return;
    request->info.has_body = !body_is_done(upload) || upload->trailers.field_count;
    if (!request->info.has_body)
        request->head.framing = FRAMING_NONE;
    if (exchange_judge_again(exchange, NULL))
        exchange_read_body(exchange);
}

bool exchange_rejudge(struct exchange *exchange)
{
    exchange->verdict.rule = NULL; /* it belongs to the previous policy */
    if (exchange->state == EXCHANGE_ASKING)
        exchange->request->verdict.rule = NULL;
    if (exchange->state == EXCHANGE_HEAD || exchange->state == EXCHANGE_ASKING ||
        exchange->state == EXCHANGE_DONE)
        return true;
    if (exchange->state == EXCHANGE_HELD ||
        !held_body_is_stale(exchange->session, exchange->request))
        return exchange_judge_again(exchange, "the policy has changed");
    exchange_deny_stale(exchange);
    return false;
}

void exchange_connected(struct exchange *exchange, const struct monitor_reply *route)
{
    if (exchange->state != EXCHANGE_CONNECTING)
        return;
    bool has_record = exchange->logged && address_equal(&exchange->address, &route->address);
    exchange->address = route->address;
    exchange->parent = route->parent;
    if (route->parent_has_credentials &&
        flow_to(exchange->session->flow)->protocol == PROTOCOL_HTTP &&
        request_is_trace(&exchange->request->head))
        exchange_deny(
            exchange, verdict_deny(REASON_SECRET_MISPLACED),
            (struct http_fault){0, "this method would send the parent proxy's credentials back"});
    else if (has_record)
        exchange->state = EXCHANGE_LOGGING;
    else
        exchange_decide(exchange, (struct decision_made){.verdict = exchange->request->verdict,
                                                         .detail = exchange->request->note});
}

/* Logs some more of a body's actions, and waits for the last. False if all are in the log. */
static bool exchange_log_actions(struct exchange *exchange)
{
    struct log_decision record = exchange_record(exchange, NULL, NULL), next = record;
    if (!held_body_next_record(exchange->session, exchange->request, &record))
        return false;
    for (size_t count = 1; count < RECORDS_AT_ONCE &&
                           held_body_next_record(exchange->session, exchange->request, &next);
         count++) {
        session_log_request(exchange->session, &record, NULL);
        record = next;
    }
    session_log_request(exchange->session, &record, &exchange->log_call);
    return true;
}

/* False while a secret of the request's is being renewed, and if the exchange has ended. */
static bool exchange_prepare_secrets(struct exchange *exchange)
{
    struct http_request *request = exchange->request;
    struct error error;
    enum parse_result result =
        session_check_secrets(exchange->session, buffer_text(&request->secrets), &error);
    if (result == PARSE_BAD)
        exchange_error(exchange, "secret-expired", error.message);
    if (result != PARSE_DONE)
        return false;
    if (exchange->filter ||
        session_filter_reply(exchange->session, &request->host, &exchange->filter))
        return true;
    exchange_reject(exchange, HTTP_FAULT_MEMORY);
    return false;
}

bool exchange_release(struct exchange *exchange, struct outgoing_head *head)
{
    if (exchange->state != EXCHANGE_LOGGING || exchange->log_call.state != CALL_ANSWERED)
        return false;
    INVARIANT(verdict_passes(exchange->verdict));
    const struct monitor_reply *reply = &exchange->log_call.reply;
    if (!verdict_passes(reply->verdict)) {
        /* The monitor has logged its denial in place of the record. */
        exchange->verdict = reply->verdict;
        exchange->passed = false;
        exchange_abort(exchange, exchange_record(exchange, NULL, reply->detail), 403);
        return false;
    }
    if (exchange_log_actions(exchange) || !exchange_prepare_secrets(exchange))
        return false;
    struct http_fault fault = {0};
    struct verdict verdict =
        authorize_inject(exchange->session, exchange->request, head, &fault.detail);
    if (!verdict_passes(verdict)) {
        exchange_deny(exchange, verdict, fault);
        return false;
    }
    if (exchange->filter)
        reply_filter_request(exchange->filter, head);
    exchange->sent_us = clock_monotonic_us();
    exchange->state = EXCHANGE_SENT;
    return true;
}

bool exchange_charge(struct exchange *exchange, enum direction direction, size_t count)
{
    INVARIANT(exchange->state == EXCHANGE_SENT);
    struct log_decision record = {0};
    if (count == 0 ||
        session_charge(exchange->session, direction, count, &record.verdict, &record.detail)) {
        *(direction == UPLOAD ? &exchange->summary.bytes_out : &exchange->summary.bytes_in) +=
            count;
        return true;
    }
    record.request = exchange->request->info;
    exchange->download.failed |= exchange->has_response;
    exchange_abort(exchange, record, 403);
    return false;
}

/* Response filters. The parser has already removed Alt-Svc and the hop-by-hop headers. */
static void filter_response(struct exchange *exchange, struct message *response)
{
    if (exchange->request->exclusive)
        message_remove_named(response, TEXT("set-cookie"));
    if (exchange->filter)
        reply_filter_fields(exchange->filter, response);
}

/* Takes the final head. If its content could not be searched, ends the exchange instead. */
static bool start_download(struct exchange *exchange, struct message *response)
{
    struct error error;
    struct body download;
    body_start(&download, response);
    if (response->status == 401)
        session_renew_secrets(exchange->session, buffer_text(&exchange->request->secrets),
                              exchange->sent_us);
    if (exchange->filter && !reply_filter_start(exchange->filter, response, &error)) {
        exchange_error(exchange, "unsearchable", error.message);
        return false;
    }
    exchange->download = download;
    exchange->download.filter = download.ended ? NULL : exchange->filter;
    exchange->has_response = true;
    exchange->summary.status = response->status;
    return true;
}

void exchange_respond(struct exchange *exchange, struct message *response)
{
    INVARIANT(exchange->state == EXCHANGE_SENT && !exchange->has_response);
    bool upgrades = response->status == 101;
    if (upgrades && !text_equal_nocase(response->upgrade, exchange->request->head.upgrade)) {
        exchange_error(exchange, "bad-response",
                       "the origin switched to a protocol that was not asked for");
        return;
    }
    if (upgrades) {
        response->framing = FRAMING_TO_CLOSE;
        body_free(&exchange->upload);
        body_start(&exchange->upload, response);
    }
    if ((upgrades || response->status >= 200) && !start_download(exchange, response))
        return;
    filter_response(exchange, response);
    if (exchange->has_response || ++exchange->interims <= INTERIMS_MAX)
        session_send_head(exchange->session, exchange, response);
}

/* Once the response has begun, only the `response` record tells of an error. */
static void exchange_end_with(struct exchange *exchange, const char *error, const char *detail,
                              unsigned status)
{
    if (exchange->has_response)
        exchange_abort(exchange, exchange_record(exchange, error, detail), 0);
    else
        exchange_decide(exchange, (struct decision_made){exchange->request->verdict, error, detail,
                                                         status, false});
}

void exchange_error(struct exchange *exchange, const char *error, const char *detail)
{
    exchange_end_with(exchange, error, detail, local_reply_error_status(error));
}

void exchange_reset(struct exchange *exchange, const char *detail)
{
    exchange_end_with(exchange, "reset", detail, 0);
}

void exchange_fail(struct exchange *exchange, const struct monitor_reply *outcome)
{
    exchange->address = outcome->address;
    exchange->parent = outcome->parent;
    if (outcome->error)
        exchange_error(exchange, outcome->error, outcome->detail);
    else
        exchange_decide(exchange, (struct decision_made){outcome->verdict, NULL, outcome->detail,
                                                         403, outcome->is_counted});
}

bool exchange_retry(struct exchange *exchange)
{
    /* RFC 9110 section 9.2.2. No copy of a body is kept. */
    const struct request_info *info = &exchange->request->info;
    bool is_repeatable =
        !info->has_body && methods_have(TEXT("GET,HEAD,OPTIONS,PUT,DELETE"), info->method);
    if ((exchange->state == EXCHANGE_SENT && !is_repeatable) || exchange->has_response ||
        exchange->retries++ >= RETRIES_MAX)
        return false;
    exchange_detach(exchange);
    exchange_connect(exchange);
    return true;
}

static void summarize_filter(struct exchange *exchange)
{
    struct log_response *summary = &exchange->summary;
    if (reply_filter_has_refused(exchange->filter))
        summary->error = "unsearchable";
    summary->scrubbed = reply_filter_scrubbed(exchange->filter);
    if (summary->scrubbed)
        session_warn(exchange->session, "scrubbed",
                     "a reply held the value of the secret %s, which was masked",
                     summary->scrubbed);
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    struct log_response *summary = &exchange->summary;
    if (!exchange->logged && exchange->state != EXCHANGE_HEAD)
        exchange_end_with(exchange, "abandoned", NULL, 0);
    bool loses_upload = exchange->client.is_closed && exchange->state == EXCHANGE_SENT;
    if (!summary->error && (loses_upload || !exchange->download.ended) && summary->status != 101)
        summary->error = "abandoned";
    if (exchange->filter)
        summarize_filter(exchange);
    summary->duration_ms = (clock_monotonic_us() - exchange->began_us) / 1000;
    exchange_finish(exchange);
    session_remove(exchange->session, exchange, exchange->passed ? summary : NULL);
    monitor_call_end(&exchange->log_call);
    body_free(&exchange->upload);
    body_free(&exchange->download);
    buffer_free(&exchange->late_reply);
    reply_filter_free(exchange->filter);
    free(exchange);
}

struct stream *exchange_client_stream(struct exchange *exchange)
{
    return &exchange->client;
}

struct stream *exchange_origin_stream(struct exchange *exchange)
{
    return &exchange->origin;
}

struct message *exchange_request(struct exchange *exchange)
{
    return exchange->request ? &exchange->request->head : NULL;
}

struct body *exchange_upload(struct exchange *exchange)
{
    return &exchange->upload;
}

struct body *exchange_download(struct exchange *exchange)
{
    return &exchange->download;
}

bool exchange_is_asking(const struct exchange *exchange)
{
    return exchange->state == EXCHANGE_ASKING;
}

bool exchange_is_waiting(const struct exchange *exchange)
{
    return exchange->state != EXCHANGE_HEAD && exchange->state != EXCHANGE_SENT &&
           exchange->state != EXCHANGE_DONE;
}

bool exchange_is_sent(const struct exchange *exchange)
{
    return exchange->state == EXCHANGE_SENT;
}

bool exchange_has_response(const struct exchange *exchange)
{
    return exchange->has_response;
}

bool exchange_has_local_reply(const struct exchange *exchange)
{
    return exchange->has_response && !exchange->summary.status;
}

bool exchange_is_done(const struct exchange *exchange)
{
    return exchange->state == EXCHANGE_DONE;
}

const char *exchange_close_reason(const struct exchange *exchange)
{
    struct text error = text_of(exchange->summary.error);
    bool is_ours = text_equal(error, TEXT("policy")) || text_equal(error, TEXT("limit"));
    return is_ours ? exchange->summary.error : "origin-reset";
}
