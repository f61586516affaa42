#include "proxy/tls/inspect.h"

#include "certs/tls.h"
#include "proxy/exchange/downstream.h"
#include "proxy/log/deny_message.h"
#include "proxy/worker.h"

#include <openssl/err.h>
#include <stdio.h>

static const char rejected_advice[] =
    "the client did not accept Postern's certificate; it pins certificates or has its own trust "
    "store: give it the CA (see docs/inspection.md), or allow the whole host so that it is not "
    "inspected";

static void inspect_fail(struct flow *flow, const char *why, const char *detail)
{
    char text[NAME_LENGTH_MAX + sizeof(struct error) + 32];
    struct entry entry = flow_entry(flow);
    entry.error = why;
    entry.detail = detail;
    entry.quiet = true;
    entry_write(flow->sandbox, &entry);
    flow->logged = flow->passed = true;
    (void)snprintf(text, sizeof text, "could not inspect %s: %s", flow->to.host.text, detail);
    notice_warning(flow->sandbox, flow->to.host.text, text);
    flow_close(flow, why);
}

static void inspect_serve(struct flow *flow)
{
    /* The origin will get this name in our own hello, before any request has its record. */
    if (flow->seen)
        flow->address = flow->to.host.address;
    if (flow->seen && !flow_log(flow, NULL, NULL))
        flow_abort(flow, "limit");
    else if (tls_chose_http2(conn_ssl(&flow->client)))
        h2_downstream_start(flow);
    else
        h1_downstream_start(flow, false);
}

static void inspect_step(struct flow *flow)
{
    struct conn *client = &flow->client;
    enum parse_result result = conn_handshake(client);
    if (result == PARSE_MORE)
        return;
    if (result == PARSE_DONE)
        inspect_serve(flow);
    /* Many clients hang up on a certificate without sending an alert. */
    else if (tls_peer_rejected_certificate() || client->ended)
        inspect_fail(flow, "certificate-rejected", rejected_advice);
    else if (ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_NO_APPLICATION_PROTOCOL)
        flow_refuse(flow, verdict_deny(REASON_WRONG_PROTOCOL), "an inspected host takes only HTTP");
    else
        inspect_fail(flow, "tls", tls_failure());
}

void inspect_start(struct flow *flow)
{
    static const struct flow_ops stage = {inspect_step, NULL, downstream_rejudge, false};
    struct error error;
    struct text name = flow->seen ? text_of(flow->seen) : host_text(&flow->to.host);
    SSL *ssl = worker_trust_accept(&flow->sandbox->worker->trust, name, text_of(flow->sandbox->id),
                                   &error);
    flow->inspected = true;
    if (!ssl)
        inspect_fail(flow, "tls", error.message);
    else if (!conn_start_tls(&flow->client, ssl))
        flow_refuse_memory(flow);
    else
        flow_enter(flow, &stage, NULL, FLOW_OPENING_SECONDS);
}
