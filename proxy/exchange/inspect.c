/*
 * The TLS handshake with the client, which is the first client's side of an inspected session.
 *
 * The client must get the protocol that it would have agreed with the origin. If it offers both
 * HTTP/1 and HTTP/2, the origin is dialled first, and its choice is passed on. If the origin
 * fails, or is slow, the client gets HTTP/1.1: a 403 needs no origin.
 */
#include "proxy/exchange/inspect.h"

#include "certs/tls.h"
#include "proxy/exchange/upstream.h"

#include <openssl/err.h>

#define ORIGIN_CHOICE_SECONDS 2

static const char rejected_advice[] =
    "the client did not accept Postern's certificate; it pins certificates or has its own trust "
    "store: give it the CA (see docs/inspection.md), or allow the whole host so that it is not "
    "inspected";

static void inspect_fail(struct http_session *session, const char *why, const char *detail)
{
    struct flow *flow = session->flow;
    flow_log_error(flow, why, detail);
    session_warn(session, why, "could not be inspected: %s", detail);
    flow_close(flow, why);
}

/* Returns whether it has started TLS. If not, it may have ended the flow. */
static bool start_tls(struct http_session *session)
{
    struct flow *flow = session->flow;
    struct upstream *origin =
        list_empty(&session->upstreams) ? NULL : upstream_at(session->upstreams.next);
    struct error error;
    struct proxy *proxy = flow_proxy(flow);
    const char *claimed = flow_claimed_host(flow);
    const struct leaf *leaf = NULL;
    enum parse_result found =
        tls_contexts_get_leaf(&proxy->tls, proxy->supervisor, flow_to(flow),
                              claimed ? text_of(claimed) : host_text(&flow_to(flow)->host),
                              &session->has_asked_for_leaf, &leaf, &error);
    bool origin_is_late = origin && origin->state < UPSTREAM_READY;
    if (found == PARSE_MORE || (found == PARSE_DONE && origin_is_late && !session->wake.passed))
        return false;
    if (origin_is_late)
        origin->offer = OFFER_HTTP1;
    SSL *ssl = leaf ? tls_downstream_open(proxy->tls.downstream, leaf, &error) : NULL;
    if (!ssl) {
        inspect_fail(session, "tls", error.message);
        return false;
    }
    if (!conn_start_tls(session->client, ssl) ||
        (origin && origin->ops == &h2_upstream_ops && !tls_downstream_prefer_http2(ssl))) {
        flow_refuse_memory(flow);
        return false;
    }
    return true;
}

static void start_http(struct http_session *session)
{
    /* A browser opens connections before it needs them. */
    deadline_set(flow_deadline(session->flow), FLOW_IDLE_SECONDS);
    if (tls_chose_http2(conn_ssl(session->client)))
        h2_downstream_start(session);
    else
        h1_downstream_start(session);
}

static void inspect_handshake(struct http_session *session)
{
    struct conn *client = session->client;
    if (!conn_ssl(client) && !start_tls(session))
        return;
    enum parse_result result = conn_handshake(client);
    if (result == PARSE_MORE)
        return;
    if (result == PARSE_DONE)
        start_http(session);
    /* Many clients hang up on a certificate without sending an alert. */
    else if (tls_peer_rejected_certificate() || client->ended)
        inspect_fail(session, "certificate-rejected", rejected_advice);
    else if (ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_NO_APPLICATION_PROTOCOL)
        flow_refuse(session->flow, verdict_deny(REASON_WRONG_PROTOCOL),
                    "an inspected host takes only HTTP");
    else
        inspect_fail(session, "tls", openssl_failure());
}

/* Notices a client that leaves before it has been sent a certificate. */
static bool inspect_receive(struct http_session *session)
{
    struct conn *client = session->client;
    if (conn_ssl(client) || list_empty(&session->upstreams))
        return true;
    conn_fill(client, HELLO_SIZE_MAX + 1);
    if (!client->ended)
        return true;
    flow_abort(session->flow, "client-reset");
    return false;
}

void inspect_start(struct flow *flow, const struct hello *hello)
{
    static const struct downstream_ops ops = {inspect_receive, NULL, inspect_handshake, NULL};
    flow_notes(flow)->inspected = true;
    struct http_session *session = session_new(flow, FLOW_OPENING_SECONDS);
    if (!session)
        return;
    session->ops = &ops;
    if (!hello->offers_http1 || !hello->offers_http2)
        return;
    session_wake_after(session, ORIGIN_CHOICE_SECONDS);
    if (!upstream_new(session, OFFER_BOTH))
        flow_refuse_memory(flow);
}
