#include "proxy/exchange/authorize.h"

#include "audit/deny_message.h"
#include "proxy/exchange/held_body.h"
#include "proxy/exchange/session.h"
#include "proxy/flow/host_check.h"
#include "wire/body/request_body.h"
#include "wire/http/method_override.h"

#include <stdio.h>
#include <stdlib.h>

struct http_request *http_request_new(void)
{
    struct http_request *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    request->secrets = BUFFER(SECRET_NAMES_MAX);
    request->approved_actions = BUFFER(APPROVED_ACTIONS_MAX * sizeof(const char *));
    return request;
}

void http_request_free(struct http_request *request)
{
    if (!request)
        return;
    message_free(&request->head);
    buffer_free(&request->secrets);
    held_body_free(request->held);
    buffer_free(&request->approved_actions);
    free(request->note);
    free(request);
}

bool authorize_note_yes(struct http_request *request)
{
    const char *name = request->info.action.name.data;
    if (request->info.action.kind == ACTION_NONE) {
        request->is_head_approved = true;
        request->is_body_approved = request->info.has_body;
    } else {
        buffer_add(&request->approved_actions, (struct text){(const char *)&name, sizeof name});
    }
    return !request->approved_actions.failed;
}

const struct policy *authorize_policy(const struct http_session *session,
                                      const struct http_request *request, struct action action)
{
    const char *const *names = (const void *)request->approved_actions.data;
    bool is_approved = action.kind == ACTION_NONE && request->is_head_approved &&
                       (request->is_body_approved || !request->info.has_body);
    for (size_t i = 0; i < buffer_length(&request->approved_actions) / sizeof *names; i++)
        is_approved |= names[i] == action.name.data;
    const struct policy *policy = flow_policy(session->flow);
    return is_approved ? policy_approve_request(policy) : policy;
}

static struct verdict deny_malformed(struct http_session *session, struct http_fault *fault,
                                     const char *detail)
{
    if (session->is_forward_proxy)
        flow_restart(session->flow);
    *fault = (struct http_fault){400, detail};
    return verdict_deny(REASON_BAD_REQUEST);
}

/* A client of the explicit proxy may name another host in each request. */
static void set_destination(struct flow *flow, const struct destination *to)
{
    if (!host_equal(&flow_to(flow)->host, &to->host) || flow_to(flow)->port != to->port ||
        flow_to(flow)->protocol != to->protocol || !verdict_passes(flow_verdict(flow)))
        flow_restart(flow);
    if (!flow_to(flow)->host.length)
        flow_set_destination(flow, &to->host, to->port);
    flow_judge(flow, to->protocol);
}

static struct verdict judge_host(struct http_session *session, struct http_request *request,
                                 struct http_fault *fault)
{
    struct flow *flow = session->flow;
    struct message *head = &request->head;
    bool names_any_host = session->is_forward_proxy;
    bool secure = head->scheme.length ? text_equal(head->scheme, TEXT("https"))
                                      : flow_to(flow)->protocol == PROTOCOL_TLS;
    uint16_t usual_port = secure ? 443 : 80;
    struct destination named = *flow_to(flow);
    named.protocol = secure ? PROTOCOL_TLS : PROTOCOL_HTTP;
    if (text_equal_nocase(head->method, TEXT("CONNECT")))
        return deny_malformed(session, fault,
                              "CONNECT must be the first request to the explicit proxy");
    if (names_any_host && !head->scheme.length)
        return deny_malformed(session, fault, "this is a proxy: send CONNECT or an absolute URL");
    if ((head->authority.length || names_any_host) &&
        !host_parse_authority(head->authority, names_any_host ? usual_port : flow_to(flow)->port,
                              &named.host, &named.port))
        return deny_malformed(session, fault, "the request's host is malformed");
    if (names_any_host)
        set_destination(flow, &named);
    if (!verdict_passes(flow_verdict(flow)) && !flow_needs_yes(flow, flow_verdict(flow), NULL))
        return flow_verdict(flow);
    if (named.port != flow_to(flow)->port || named.protocol != flow_to(flow)->protocol) {
        fault->detail = "the request names another port or scheme";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    /* The origin gets the host as it was judged, and the port as given, which may be signed. */
    bool gave_port = text_has(text_skip(head->authority, named.host.length), ':');
    request->host = named.host;
    request->authority = authority_format(&named.host, named.port, gave_port ? 0 : usual_port);
    head->authority = text_of(request->authority.text);
    head->scheme = secure ? TEXT("https") : TEXT("http");
    return check_request_host(flow, &named.host, &fault->detail);
}

/* After any upgrade Postern sees no more requests, so it needs what a WebSocket there would. */
static bool may_upgrade(const struct flow *flow, const struct http_request *request)
{
    struct request_info as_websocket = {
        .method = TEXT("GET"), .path = request->info.path, .websocket = true};
    return request->head.websocket ||
           verdict_passes(policy_judge_request(flow_policy(flow), flow_to(flow), &as_websocket));
}

/* Removes the headers that depend on the flow, and tells the user of any that was removed. */
static void remove_headers(struct http_session *session, struct http_request *request)
{
    struct flow *flow = session->flow;
    struct message *head = &request->head;
    /* Outside TLS it is meant for Postern, and a parent proxy would take it for Postern's own. */
    if (!flow_notes(flow)->inspected && message_remove_named(head, TEXT("proxy-authorization")) &&
        !flow_notes(flow)->via)
        head->removed = TEXT("Proxy-Authorization");
    if (head->upgrade.length && !may_upgrade(flow, request)) {
        head->upgrade = (struct text){0};
        head->removed = TEXT("Upgrade");
    }
    if (head->removed.length == 0)
        return;
    struct error note;
    error_set(&note, "the %.*s header was removed", TEXT_ARGUMENTS(text_head(head->removed, 64)));
    free(request->note);
    request->note = text_copy(text_of(note.message));
    session_warn(session, "removed-header",
                 "%s from a request; see \"Differences from a tunnel\" in docs/inspection.md",
                 note.message);
}

/* With `head`, also puts the values in. */
static struct verdict judge_secrets(struct http_session *session, struct http_request *request,
                                    struct verdict verdict, struct outgoing_head *head,
                                    const char **detail)
{
    const struct destination *to = flow_to(session->flow);
    struct secret_query query = {&request->head, &request->info, to,
                                 .is_alias = !host_equal(&request->host, &to->host)};
    struct secret_result result =
        secrets_apply(session->shared->secrets, &query, &request->secrets, head);
    request->exclusive = result.exclusive;
    *detail = result.detail;
    if (result.hint && !result.detail && !head) {
        free(request->note);
        request->note = text_copy(text_of(result.hint));
        session_warn(session, "placeholder", "%s", result.hint);
    }
    return result.detail ? verdict_deny(result.reason) : verdict;
}

struct verdict authorize_request(struct http_session *session, struct http_request *request,
                                 struct http_fault *fault)
{
    const struct message *head = &request->head;
    struct flow *flow = session->flow;
    struct proxy *proxy = flow_proxy(flow);
    /* Some HTTP/2 clients end a GET with an empty DATA frame. */
    request->body_is_unknown =
        head->version == 20 && head->framing == FRAMING_STREAM &&
        (text_equal(head->method, TEXT("GET")) || text_equal(head->method, TEXT("HEAD")));
    request->info = (struct request_info){
        .method = head->method,
        .path = message_path(head),
        .websocket = head->websocket,
        .has_body = message_has_body(head) && !request->body_is_unknown,
        .overrides_method = message_overrides_method(head),
        .api = request_is_push_discovery(head) ? API_GIT : API_NONE,
    };
    struct verdict verdict = judge_host(session, request, fault);
    if (verdict_passes(verdict))
        verdict = policy_judge_request(authorize_policy(session, request, request->info.action),
                                       flow_to(flow), &request->info);
    verdict = proxy_admit(proxy, verdict, &fault->detail);
    if (!verdict_passes(verdict))
        return verdict;
    if (session->shared->exchange_count > proxy->limits.connections) {
        fault->detail = "as many requests are under way as limits.connections allows";
        return verdict_deny(REASON_LIMIT);
    }
    remove_headers(session, request);
    return judge_secrets(session, request, verdict, NULL, &fault->detail);
}

struct verdict authorize_again(struct http_session *session, struct http_request *request)
{
    struct flow *flow = session->flow;
    const char *detail;
    struct verdict verdict = check_request_host(flow, &request->host, &detail);
    if (verdict_passes(verdict))
        verdict = held_body_judge(session, request);
    if (!verdict_passes(verdict))
        return verdict;
    if (request->head.upgrade.length && !may_upgrade(flow, request))
        return verdict_deny(REASON_NO_RULE);
    if (!secrets_allow(session->shared->secrets, buffer_text(&request->secrets), flow_to(flow),
                       &request->info))
        return verdict_deny(REASON_SECRET_MISPLACED);
    return verdict;
}

struct verdict authorize_inject(struct http_session *session, struct http_request *request,
                                struct outgoing_head *head, const char **detail)
{
    outgoing_head_start(head, &request->head);
    if (buffer_length(&request->secrets) == 0)
        return request->verdict;
    struct verdict verdict = judge_secrets(session, request, request->verdict, head, detail);
    if (!verdict_passes(verdict))
        outgoing_head_free(head);
    return verdict;
}
