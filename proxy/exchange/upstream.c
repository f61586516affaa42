#include "proxy/exchange/upstream.h"

#include "base/clock.h"
#include "certs/tls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * For an upstream that is no mirror, and for a failure that no request has come to hear. It is
 * below any common server's idle limit, so that the origin's close does not cross a request.
 */
#define IDLE_SECONDS 1.5
#define ALPN_FALLBACKS_MAX 256
#define WANTS_CERTIFICATE \
    "the origin asks for a client certificate, which cannot pass through inspection; allow the " \
    "whole host, with no method, path or secret, so that it is a tunnel"

static bool is_secure(const struct upstream *upstream)
{
    return flow_to(upstream->session->flow)->protocol == PROTOCOL_TLS;
}

/* The name that the origin must prove. Where a bare address was dialled, that is the SNI. */
static struct text server_name(struct flow *flow)
{
    return flow_notes(flow)->inspected && flow_claimed_host(flow) ? text_of(flow_claimed_host(flow))
                                                                  : host_text(&flow_to(flow)->host);
}

static bool start_dial(struct upstream *upstream)
{
    struct http_session *session = upstream->session;
    bool is_http1_in_clear = !is_secure(upstream) && !session->client_is_http2;
    upstream->state = UPSTREAM_DIALING;
    upstream->dial = dial_new(session->flow, is_http1_in_clear ? DIAL_HTTP : DIAL_STREAM, true);
    return upstream->dial != NULL;
}

struct upstream *upstream_new(struct http_session *session, enum upstream_offer offer)
{
    INVARIANT(verdict_passes(flow_verdict(session->flow)));
    struct upstream *upstream = calloc(1, sizeof *upstream);
    if (!upstream)
        return NULL;
    upstream->session = session;
    upstream->offer = offer;
    upstream->flow_id = flow_id(session->flow);
    if (!start_dial(upstream)) {
        free(upstream);
        return NULL;
    }
    list_init(&upstream->exchanges);
    list_append(&session->upstreams, &upstream->link);
    deadline_init(&upstream->deadline, session->task);
    return upstream;
}

static void disconnect(struct upstream *upstream, bool reset)
{
    if (upstream->ops && !reset && conn_ssl(&upstream->conn))
        conn_finish(&upstream->conn, false);
    conn_close(&upstream->conn, reset);
    dial_free(upstream->dial);
    upstream->dial = NULL;
    deadline_stop(&upstream->deadline);
}

void upstream_free(struct upstream *upstream, bool reset)
{
    INVARIANT(list_empty(&upstream->exchanges));
    if (upstream->ops)
        upstream->ops->release(upstream);
    disconnect(upstream, reset || upstream->resets);
    list_remove(&upstream->link);
    free(upstream->detail);
    free(upstream);
}

void upstream_close(struct upstream *upstream)
{
    struct http_session *session = upstream->session;
    if (upstream->is_mirror && session->origin == ORIGIN_OPEN)
        session->origin = upstream->conn.failed ? ORIGIN_RESET : ORIGIN_CLOSED;
    upstream->state = UPSTREAM_CLOSED;
    task_schedule(session->task);
}

/* Postern will answer in the origin's place, so the client's connection stays open. */
static void upstream_fail(struct upstream *upstream, struct monitor_reply outcome)
{
    upstream->detail = outcome.detail ? strdup(outcome.detail) : NULL;
    upstream->outcome = outcome;
    upstream->outcome.detail = upstream->detail;
    upstream->state = UPSTREAM_FAILED;
    upstream->is_mirror = false;
    disconnect(upstream, true);
    deadline_set(&upstream->deadline, IDLE_SECONDS);
}

static void upstream_error(struct upstream *upstream, const char *error, const char *detail)
{
    upstream_fail(upstream, (struct monitor_reply){.error = error,
                                                   .detail = detail,
                                                   .address = upstream->outcome.address,
                                                   .parent = upstream->outcome.parent});
}

static void upstream_deny(struct upstream *upstream, struct verdict verdict, const char *detail)
{
    upstream_error(upstream, NULL, detail);
    upstream->outcome.verdict = verdict;
}

static void report_failure(struct upstream *upstream)
{
    if (list_empty(&upstream->exchanges) && !upstream->deadline.passed)
        return;
    upstream->state = UPSTREAM_CLOSED;
    LIST_EACH (link, &upstream->exchanges)
        exchange_fail(exchange_at(link), &upstream->outcome);
}

void upstream_lose(struct upstream *upstream, const char *detail)
{
    /*
     * If the origin never spoke, the client has no state to lose with it and would not retry. A
     * request then gets a 502 that explains, and an unused connection is dialled again on demand.
     */
    if (!upstream->has_answered && !list_empty(&upstream->exchanges)) {
        upstream_error(upstream, upstream->wants_certificate ? "tls" : "reset",
                       upstream->wants_certificate ? WANTS_CERTIFICATE : detail);
        return;
    }
    upstream->is_mirror &= upstream->has_answered;
    upstream_close(upstream);
    LIST_EACH (link, &upstream->exchanges) {
        struct exchange *exchange = exchange_at(link);
        if (upstream->is_mirror)
            exchange_reset(exchange, detail);
        else if (!exchange_retry(exchange))
            exchange_error(exchange, "reset", detail);
    }
}

void upstream_respond(struct upstream *upstream, struct exchange *exchange,
                      struct message *response)
{
    unsigned status = response->status;
    if (upstream->wants_certificate && (status == 400 || status == 401 || status == 403))
        session_warn(upstream->session, "client-certificate", WANTS_CERTIFICATE);
    upstream->has_answered = true;
    exchange_respond(exchange, response);
}

static void upstream_ready(struct upstream *upstream, bool is_http2)
{
    struct http_session *session = upstream->session;
    const struct upstream_ops *ops = is_http2 ? &h2_upstream_ops : &h1_upstream_ops;
    if (!ops->start(upstream)) {
        upstream_deny(upstream, verdict_deny(REASON_LIMIT), HTTP_FAULT_MEMORY.detail);
        return;
    }
    upstream->ops = ops;
    upstream->state = UPSTREAM_READY;
    upstream->is_mirror = !session->is_forward_proxy &&
                          (is_secure(upstream) || is_http2 || !upstream->outcome.parent) &&
                          (upstream->offer == OFFER_BOTH || is_http2 == session->client_is_http2);
    session->origin_is_http1 = !is_http2;
    deadline_stop(&upstream->deadline);
    /* Streams that waited in the hope of HTTP/2 each need a connection of their own. */
    LIST_EACH (link, &upstream->exchanges)
        if (!is_http2 && link != upstream->exchanges.next && !exchange_retry(exchange_at(link)))
            exchange_error(exchange_at(link), "reset", "the origin keeps closing its connections");
}

/*
 * An origin that does not agree to the client's one protocol either speaks only the other, or
 * knows no ALPN. Only a second connection that offers both can tell which. Such origins are
 * remembered, so that they cost that second connection once.
 */
struct fallback_key {
    char text[NAME_LENGTH_MAX + sizeof " 65535 0"];
};

static struct fallback_key fallback_key(const struct upstream *upstream)
{
    struct flow *flow = upstream->session->flow;
    struct fallback_key key;
    (void)snprintf(key.text, sizeof key.text, "%.*s %u %d", TEXT_ARGUMENTS(server_name(flow)),
                   flow_to(flow)->port, upstream->offer);
    return key;
}

static bool is_fallback(const struct upstream *upstream)
{
    return hashmap_get(&upstream->session->shared->alpn_fallbacks,
                       text_of(fallback_key(upstream).text));
}

static void redial(struct upstream *upstream)
{
    disconnect(upstream, false);
    if (!start_dial(upstream))
        upstream_deny(upstream, verdict_deny(REASON_LIMIT), HTTP_FAULT_MEMORY.detail);
}

static void fall_back(struct upstream *upstream)
{
    struct hashmap *fallbacks = &upstream->session->shared->alpn_fallbacks;
    if (fallbacks->count == ALPN_FALLBACKS_MAX)
        hashmap_free(fallbacks, free);
    if (!is_fallback(upstream)) {
        char *key = strdup(fallback_key(upstream).text);
        if (key && !hashmap_put(fallbacks, text_of(key), key))
            free(key);
    }
    upstream->falls_back = true;
    redial(upstream);
}

static void upstream_handshake(struct upstream *upstream)
{
    enum parse_result result = conn_handshake(&upstream->conn);
    SSL *ssl = conn_ssl(&upstream->conn);
    bool has_offered_one = upstream->offered != TLS_OFFER_BOTH;
    bool has_disagreed = result == PARSE_DONE
                             ? !tls_chose_protocol(ssl)
                             : result == PARSE_BAD && tls_peer_rejected_protocols();
    struct error words;
    if (has_disagreed && has_offered_one && upstream->offer != OFFER_HTTP1_ONLY) {
        fall_back(upstream);
    } else if (result == PARSE_DONE && !has_offered_one && !upstream->falls_back &&
               upstream->offer == OFFER_HTTP1 && tls_chose_http2(ssl)) {
        redial(upstream); /* the client stopped waiting, and has been given HTTP/1 */
    } else if (result == PARSE_DONE) {
        upstream->handshake_us = clock_monotonic_us() - upstream->handshake_us;
        upstream_ready(upstream, tls_chose_http2(ssl));
    } else if (result == PARSE_BAD && tls_upstream_verify_failure(ssl)) {
        error_set(&words,
                  "the origin's certificate was refused: %s; if a private CA issued it, give "
                  "that with --upstream-ca",
                  tls_upstream_verify_failure(ssl));
        upstream_error(upstream, "certificate", words.message);
    } else if (result == PARSE_BAD) {
        error_set(&words, "TLS with the origin failed: %s",
                  upstream->conn.ended ? "it hung up" : openssl_failure());
        upstream_error(upstream, "tls",
                       upstream->wants_certificate ? WANTS_CERTIFICATE : words.message);
    } else if (upstream->deadline.passed) {
        upstream_error(upstream, "timeout", "the origin did not finish the TLS handshake");
    }
}

static int on_certificate_request(SSL *ssl UNUSED, void *upstream)
{
    ((struct upstream *)upstream)->wants_certificate = true;
    return 1;
}

static void start_tls(struct upstream *upstream)
{
    struct flow *flow = upstream->session->flow;
    struct http_shared *shared = upstream->session->shared;
    struct error error;
    upstream->falls_back |= is_fallback(upstream);
    upstream->offered = upstream->falls_back || upstream->offer == OFFER_BOTH ? TLS_OFFER_BOTH
                        : upstream->offer == OFFER_HTTP2                      ? TLS_OFFER_HTTP2
                                                                              : TLS_OFFER_HTTP1;
    struct tls_upstream *context = tls_contexts_upstream(&flow_proxy(flow)->tls, &error);
    if (context && !shared->tls_sessions)
        shared->tls_sessions = tls_sessions_new();
    SSL *ssl = context ? tls_upstream_open(context, server_name(flow), flow_to(flow)->port,
                                           upstream->offered, shared->tls_sessions, &error)
                       : NULL;
    if (!ssl) {
        upstream_error(upstream, "tls", error.message);
    } else if (!conn_start_tls(&upstream->conn, ssl)) {
        upstream_deny(upstream, verdict_deny(REASON_LIMIT), HTTP_FAULT_MEMORY.detail);
    } else {
        SSL_set_cert_cb(ssl, on_certificate_request, upstream);
        upstream->state = UPSTREAM_HANDSHAKE;
        upstream->handshake_us = clock_monotonic_us();
        deadline_set(&upstream->deadline, DIAL_SECONDS);
    }
}

/* Returns whether the dial has succeeded. */
static bool await_dial(struct upstream *upstream)
{
    enum dial_state state = dial_step(upstream->dial, &upstream->conn);
    if (state == DIAL_FAILED)
        upstream_fail(upstream, *dial_outcome(upstream->dial));
    if (state != DIAL_DONE)
        return false;
    upstream->outcome = *dial_outcome(upstream->dial);
    upstream->outcome.detail = NULL;
    if (upstream->conn.held)
        return true;
    dial_free(upstream->dial);
    upstream->dial = NULL;
    conn_keep_alive(&upstream->conn);
    return true;
}

static void upstream_dial(struct upstream *upstream)
{
    if (!await_dial(upstream))
        return;
    if (is_secure(upstream))
        start_tls(upstream);
    else
        upstream_ready(upstream, upstream->session->client_is_http2);
}

/* A client of the explicit proxy has moved on to another host. */
static bool is_for_another_host(const struct upstream *upstream)
{
    return upstream->flow_id != flow_id(upstream->session->flow);
}

static void upstream_serve(struct upstream *upstream)
{
    LIST_EACH (link, &upstream->exchanges)
        exchange_connected(exchange_at(link), &upstream->outcome);
    upstream->ops->step(upstream);
    if (upstream->state == UPSTREAM_READY && !upstream->is_mirror &&
        list_empty(&upstream->exchanges) && (upstream->is_draining || upstream->deadline.passed))
        upstream_close(upstream);
}

void upstream_step(struct upstream *upstream)
{
    if (is_for_another_host(upstream))
        upstream->state = UPSTREAM_CLOSED;
    if (upstream->state == UPSTREAM_DIALING)
        upstream_dial(upstream);
    /* Plain HTTP through a parent proxy gets its socket only after the request line. */
    else if (upstream->state == UPSTREAM_READY && upstream->dial)
        await_dial(upstream);
    if (upstream->state == UPSTREAM_HANDSHAKE)
        upstream_handshake(upstream);
    if (upstream->state == UPSTREAM_READY)
        upstream_serve(upstream);
    if (upstream->state == UPSTREAM_FAILED)
        report_failure(upstream);
    if (upstream->state != UPSTREAM_CLOSED)
        return;
    LIST_EACH (link, &upstream->exchanges)
        exchange_error(exchange_at(link), "reset", "the connection to the origin was lost");
    upstream_free(upstream, false);
}

void upstream_rejudge(struct upstream *upstream)
{
    struct flow *flow = upstream->session->flow;
    struct monitor_reply *outcome = &upstream->outcome;
    outcome->verdict.rule = NULL; /* it belongs to the previous policy */
    if (upstream->state == UPSTREAM_DIALING || upstream->state == UPSTREAM_CLOSED ||
        is_for_another_host(upstream) || !outcome->address.version)
        return;
    struct monitor_reply denial = {.verdict = flow_vet(flow, outcome),
                                   .detail = "the policy has changed",
                                   .address = outcome->address,
                                   .parent = outcome->parent};
    if (verdict_passes(denial.verdict))
        return;
    upstream->resets = true;
    upstream_close(upstream);
    LIST_EACH (link, &upstream->exchanges)
        exchange_fail(exchange_at(link), &denial);
}

bool upstream_has_room(const struct upstream *upstream, bool for_upgrade)
{
    if (upstream->state == UPSTREAM_CLOSED || is_for_another_host(upstream))
        return false;
    if (upstream->ops == &h2_upstream_ops)
        return upstream->is_mirror || !(upstream->is_draining || for_upgrade);
    return list_empty(&upstream->exchanges) ||
           (!upstream->ops && !upstream->session->origin_is_http1);
}

void upstream_attach(struct upstream *upstream, struct exchange *exchange)
{
    list_append(&upstream->exchanges, &exchange_origin_stream(exchange)->link);
}

void upstream_detach(struct upstream *upstream, struct exchange *exchange)
{
    if (exchange_is_sent(exchange))
        upstream->ops->detach(upstream, exchange);
    list_remove(&exchange_origin_stream(exchange)->link);
    if (upstream->state == UPSTREAM_READY && !upstream->is_mirror)
        deadline_set(&upstream->deadline, IDLE_SECONDS);
}
