/* Drives an HTTP/1.1 connection to an origin: one exchange at a time, both bodies at once. */
#include "proxy/exchange/upstream.h"

#include "proxy/worker.h"
#include "rules/method.h"

#include <stdlib.h>

struct origin1 {
    struct http1_scan scan;
    struct http1_body reader;
    bool uploaded; /* the whole request is queued */
    bool reusable; /* the exchange that is leaving has left the connection clean */
};

static bool is_to_parent(const struct origin *origin)
{
    return origin->parent && origin->to.protocol == PROTOCOL_HTTP;
}

/*
 * Many servers do not read a body that the method has no use for, or that they answered before
 * asking for. They would take it for the next request, which nobody has judged.
 */
static bool must_be_last(const struct exchange *exchange)
{
    const struct message *request = &exchange->request;
    return exchange->facts.has_body && (!methods_have(TEXT("POST,PUT,PATCH"), request->method) ||
                                        message_find(request, TEXT("expect")));
}

static void write_head_for_parent(struct origin *origin, const struct exchange *exchange)
{
    CLEANUP(buffer_free) struct buffer target = BUFFER(2 * MESSAGE_HEAD_MAX);
    struct message request = exchange->request;
    /* The parent dials what the URL names, so that is the vetted address or the judged host. */
    struct host host = origin->to.host;
    if (origin->parent == PARENT_ADDRESS)
        host_from_address(&origin->address, &host);
    buffer_format(&target, "http://%s", authority_format(&host, origin->to.port, 80).text);
    if (!text_equal(request.target, TEXT("*")))
        buffer_add(&target, request.target);
    request.target = buffer_text(&target);
    http1_write_request(&origin->wire.out, &request, must_be_last(exchange),
                        text_of(origin->sandbox->worker->network.parent.authorization));
    origin->wire.out.failed |= target.failed;
}

static void send_request(struct origin *origin, struct origin1 *state, struct exchange *exchange)
{
    struct conn *wire = &origin->wire;
    conn_flush(wire);
    size_t before = conn_backlog(wire);
    size_t waiting = body_peek(&exchange->upload).length;
    if (exchange->phase == EXCHANGE_CLEARED) {
        *state = (struct origin1){0};
        exchange->phase = EXCHANGE_SENT;
        if (is_to_parent(origin))
            write_head_for_parent(origin, exchange);
        else
            http1_write_request(&wire->out, &exchange->request, must_be_last(exchange), TEXT(""));
    }
    if (!state->uploaded)
        state->uploaded = body_write_http1(
            &exchange->upload, exchange->upgraded ? FRAMING_TO_CLOSE : exchange->request.framing,
            wire);
    if (!exchange_spend(exchange, UPLOAD, conn_backlog(wire) - before))
        return;
    if (conn_flush(wire) && !state->uploaded && body_peek(&exchange->upload).length)
        task_schedule(&origin->task);
    if (exchange->upgraded && state->uploaded)
        conn_finish(wire, false);
    if (body_peek(&exchange->upload).length < waiting || exchange->flow->sandbox->gone)
        task_schedule(&exchange->flow->task);
}

/* Only the parent can ask for its credentials, and Squid marks the replies that are its own. */
static bool fail_for_parent(struct exchange *exchange, const struct message *response)
{
    struct error words;
    if (response->status != 407 &&
        !(response->status >= 400 && message_find(response, TEXT("x-squid-error"))))
        return false;
    parent_describe_refusal(exchange->parent, response->status, &words);
    bool has_others = response->status >= 500 && exchange->parent == PARENT_ADDRESS &&
                      dns_cache_demote(&exchange->flow->sandbox->pins, &exchange->flow->to.host,
                                       &exchange->address);
    if (has_others && !exchange->attempts && exchange_is_idempotent(exchange) &&
        !exchange->facts.has_body)
        exchange_retry(exchange, words.message);
    else
        exchange_fail(exchange, parent_error_code(response->status), words.message);
    return true;
}

/* Returns whether it read a head, and the exchange is still here. */
static bool receive_head(struct origin *origin, struct origin1 *state, struct exchange *exchange)
{
    CLEANUP(message_free) struct message response = {0};
    struct conn *wire = &origin->wire;
    struct http_fault fault;
    size_t used = 0;
    enum parse_result result = http1_parse_response(
        &state->scan, buffer_text(&wire->in), exchange->request.method, &response, &used, &fault);
    if (result == PARSE_DONE && is_to_parent(origin) && fail_for_parent(exchange, &response))
        return false;
    if (buffer_length(&wire->in))
        body_stop_keeping(&exchange->upload);
    if (result == PARSE_BAD)
        exchange_fail(exchange, "bad-response", fault.detail);
    else if (result == PARSE_MORE && wire->ended)
        origin_lose(origin, "the origin closed the connection without an answer");
    if (result != PARSE_DONE || !exchange_spend(exchange, DOWNLOAD, used))
        return false;
    conn_consume(wire, used);
    exchange_respond(exchange, &response);
    if (exchange->origin && exchange->responded)
        http1_body_start(&state->reader, &exchange->response);
    state->uploaded &= !exchange->upgraded;
    return exchange->origin != NULL;
}

static void receive_response(struct origin *origin, struct origin1 *state,
                             struct exchange *exchange)
{
    struct conn *wire = &origin->wire;
    struct body *download = &exchange->download;
    struct http_fault fault = {0, "the origin closed the connection before the end of the body"};
    while (!exchange->responded)
        if (!receive_head(origin, state, exchange))
            return;
    size_t before = body_peek(download).length;
    bool had_ended = download->ended;
    size_t used = body_read_http1(download, &state->reader, wire, &fault);
    if (used > quota_left(origin->sandbox, DOWNLOAD))
        buffer_truncate(&download->bytes, before);
    if (!exchange_spend(exchange, DOWNLOAD, used))
        return;
    if (download->failed)
        exchange_fail(exchange, "reset", fault.detail);
    else if (used || download->ended != had_ended)
        task_schedule(&exchange->flow->task);
}

/* An origin that has answered may still want the rest of the request. */
static void conclude(struct origin *origin, struct origin1 *state, struct exchange *exchange)
{
    struct conn *wire = &origin->wire;
    bool sent = state->uploaded && !conn_backlog(wire);
    if (!exchange->responded || !exchange->download.ended ||
        !(sent || wire->broken || (wire->ended && !exchange->upgraded)))
        return;
    state->reusable = sent && !exchange->response.closes && !must_be_last(exchange) &&
                      !exchange->upgraded && !wire->ended && !wire->broken &&
                      !buffer_length(&wire->in);
    origin->used = true;
    exchange_finish(exchange);
}

static void origin1_step(struct origin *origin)
{
    struct origin1 *state = origin->state;
    struct exchange *exchange =
        origin->exchange_count ? CONTAINER_OF(origin->exchanges.next, struct exchange, origin_link)
                               : NULL;
    conn_fill(&origin->wire, HTTP1_INPUT_MAX);
    if (!exchange || exchange->phase < EXCHANGE_SENT) {
        /* Whatever comes between requests belongs to none of them. */
        if ((origin->used || !exchange) &&
            (origin->wire.ended || buffer_length(&origin->wire.in))) {
            origin_lose(origin, "the origin closed the connection");
            return;
        }
        if (!exchange || exchange->phase < EXCHANGE_CLEARED)
            return;
    }
    send_request(origin, state, exchange);
    if (exchange->origin)
        receive_response(origin, state, exchange);
    if (exchange->origin)
        conclude(origin, state, exchange);
}

static void origin1_detach(struct origin *origin, struct exchange *exchange UNUSED)
{
    struct origin1 *state = origin->state;
    message_free(&state->reader.trailers);
    origin->spent |= !state->reusable;
    origin->torn |= !state->uploaded || conn_backlog(&origin->wire);
    *state = (struct origin1){0};
}

static bool origin1_start(struct origin *origin)
{
    origin->state = calloc(1, sizeof(struct origin1));
    return origin->state != NULL;
}

static void origin1_release(struct origin *origin)
{
    free(origin->state);
}

const struct origin_driver origin1_driver = {origin1_start, origin1_step, origin1_detach,
                                             origin1_release};
