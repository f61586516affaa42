#include "proxy/exchange/authorize.h"

#include "proxy/exchange/secret_inject.h"
#include "proxy/tunnel/host_check.h"
#include "proxy/worker.h"
#include "wire/http/method_override.h"

static struct verdict gate_malformed(struct flow *flow, bool relaying, struct http_fault *fault,
                                     const char *detail)
{
    if (relaying)
        flow_restart(flow);
    *fault = (struct http_fault){400, detail};
    return verdict_deny(REASON_BAD_REQUEST);
}

/* A client of the explicit proxy may go to another host with each request. */
static void gate_aim(struct flow *flow, const struct destination *to)
{
    if (!host_equal(&flow->to.host, &to->host) || flow->to.port != to->port ||
        flow->to.protocol != to->protocol || !verdict_passes(flow->verdict))
        flow_restart(flow);
    flow->to = *to;
    flow->verdict = policy_judge_connection(flow->sandbox->policy, to);
}

static struct verdict gate_read_host(struct exchange *exchange, bool relaying,
                                     struct http_fault *fault)
{
    struct flow *flow = exchange->flow;
    struct message *request = &exchange->request;
    bool secure = request->scheme.length ? text_equal(request->scheme, TEXT("https"))
                                         : flow->to.protocol == PROTOCOL_TLS;
    uint16_t usual_port = secure ? 443 : 80;
    struct destination named = flow->to;
    named.protocol = secure ? PROTOCOL_TLS : PROTOCOL_HTTP;
    if (relaying && !request->scheme.length)
        return gate_malformed(flow, relaying, fault,
                              "this is a proxy: send CONNECT or an absolute URL");
    if ((request->authority.length || relaying) &&
        !host_parse_authority(request->authority, relaying ? usual_port : flow->to.port,
                              &named.host, &named.port))
        return gate_malformed(flow, relaying, fault, "the request's host is malformed");
    if (relaying)
        gate_aim(flow, &named);
    if (!verdict_passes(flow->verdict))
        return flow->verdict;
    if (named.port != flow->to.port || named.protocol != flow->to.protocol) {
        fault->detail = "the request names another port or scheme";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    /* The origin gets the host as it was judged, and the port as given, which may be signed. */
    bool gave_port = text_has(text_skip(request->authority, named.host.length), ':');
    exchange->host = named.host;
    exchange->authority = authority_format(&named.host, named.port, gave_port ? 0 : usual_port);
    request->authority = text_of(exchange->authority.text);
    return check_request_host(flow, &named.host, &fault->detail);
}

/* A request in clear takes the parent's credentials with it. */
static bool would_echo_parent_credentials(const struct exchange *exchange)
{
    const struct destination *to = &exchange->flow->to;
    const struct network *network = &exchange->flow->sandbox->worker->network;
    return to->protocol == PROTOCOL_HTTP && network->parent.authorization &&
           network_parent_for(network, &to->host, to->port, NULL) &&
           request_is_trace(&exchange->request);
}

static struct verdict gate_swap_secrets(struct exchange *exchange, struct verdict verdict,
                                        struct http_fault *fault)
{
    if (would_echo_parent_credentials(exchange)) {
        fault->detail = "this method would send the parent proxy's credentials back";
        return verdict_deny(REASON_SECRET_MISPLACED);
    }
    struct swap swap =
        vault_swap(exchange->flow->sandbox->vault, &exchange->flow->to, &exchange->host,
                   &exchange->facts, &exchange->request, &exchange->secrets);
    /* Some servers merge trailers into the head, and these come after the judgement. */
    exchange->exclusive = exchange->upload.drops_trailers = swap.exclusive;
    fault->detail = swap.detail;
    return swap.refused ? verdict_deny(swap.reason) : verdict;
}

struct verdict gate_judge(struct exchange *exchange, bool relaying, struct http_fault *fault)
{
    const struct message *request = &exchange->request;
    struct sandbox *sandbox = exchange->flow->sandbox;
    exchange->facts = (struct request_info){
        .method = request->method,
        .path = message_path(request),
        .websocket = request->websocket,
        .has_body = request->framing != FRAMING_NONE &&
                    !(request->framing == FRAMING_LENGTH && request->length == 0),
        .overrides_method = message_overrides_method(request),
    };
    if (text_equal_nocase(request->method, TEXT("CONNECT")))
        return gate_malformed(exchange->flow, relaying, fault,
                              "CONNECT must be the first request to the explicit proxy");
    struct verdict verdict = gate_read_host(exchange, relaying, fault);
    if (verdict_passes(verdict))
        verdict = policy_judge_request(sandbox->policy, &exchange->flow->to, &exchange->facts);
    if (!verdict_passes(verdict))
        return verdict;
    struct objection objection = quota_check(sandbox);
    if (!objection.raised && sandbox->exchange_count > sandbox->limits.connections)
        objection = objection_limit("as many requests are under way as limits.connections allows");
    if (!objection.raised)
        return gate_swap_secrets(exchange, verdict, fault);
    fault->detail = objection.detail;
    return verdict_deny(objection.reason);
}

struct verdict gate_rejudge(struct exchange *exchange)
{
    struct flow *flow = exchange->flow;
    const char *detail;
    struct verdict verdict = check_request_host(flow, &exchange->host, &detail);
    if (verdict_passes(verdict))
        verdict = policy_judge_request(flow->sandbox->policy, &flow->to, &exchange->facts);
    if (verdict_passes(verdict) &&
        !vault_allows(flow->sandbox->vault, buffer_text(&exchange->secrets), &flow->to,
                      &exchange->facts))
        return verdict_deny(REASON_SECRET_MISPLACED);
    return verdict;
}
