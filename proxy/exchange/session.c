#include "proxy/exchange/session.h"

#include "audit/deny_message.h"
#include "proxy/exchange/reply_filter.h"
#include "proxy/exchange/upstream.h"
#include "proxy/flow/host_check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void session_step(struct flow *flow)
{
    struct http_session *session = flow_stage_state(flow);
    if (!session->ops->receive(session))
        return;
    LIST_EACH (link, &session->exchanges)
        exchange_advance(exchange_at(link));
    LIST_EACH (link, &session->upstreams)
        upstream_step(upstream_at(link));
    session->ops->send(session);
}

static void release_downstream(struct http_session *session)
{
    if (session->ops && session->ops->release)
        session->ops->release(session);
}

static void session_release(struct flow *flow, bool reset)
{
    struct http_session *session = flow_stage_state(flow);
    release_downstream(session);
    LIST_EACH (link, &session->exchanges)
        exchange_free(exchange_at(link));
    LIST_EACH (link, &session->upstreams)
        upstream_free(upstream_at(link), reset);
    deadline_stop(&session->wake);
    free(session);
}

static bool session_rejudge(struct flow *flow)
{
    struct http_session *session = flow_stage_state(flow);
    if (!flow_to(flow)->host.length)
        return true;
    bool was_passing = verdict_passes(flow_verdict(flow)), passes = flow_rejudge(flow);
    /* A connection that waits for an answer is judged again when it has one. */
    LIST_EACH (link, &session->exchanges)
        passes |= !was_passing && exchange_is_asking(exchange_at(link));
    /* Over HTTP/1, only the end of the connection can end a request. */
    LIST_EACH (link, &session->exchanges)
        passes &= exchange_rejudge(exchange_at(link)) || session->client_is_http2;
    LIST_EACH (link, &session->upstreams)
        upstream_rejudge(upstream_at(link));
    task_schedule(session->task);
    return passes;
}

struct http_session *session_new(struct flow *flow, double seconds)
{
    static const struct flow_ops ops = {session_step, session_release, session_rejudge, false};
    struct http_session *session = flow_enter(flow, &ops, sizeof *session, seconds);
    if (!session)
        return NULL;
    session->flow = flow;
    session->client = flow_client(flow);
    session->task = flow_task(flow);
    session->shared = flow_proxy(flow)->http;
    session->streams_max = STREAMS_MAX;
    list_init(&session->exchanges);
    list_init(&session->upstreams);
    deadline_init(&session->wake, session->task);
    return session;
}

void *session_set_downstream(struct http_session *session, const struct downstream_ops *ops,
                             size_t size)
{
    void *state = calloc(1, size);
    if (!state) {
        flow_refuse_memory(session->flow);
        return NULL;
    }
    release_downstream(session);
    session->ops = ops;
    session->downstream = state;
    task_schedule(session->task);
    return state;
}

void session_start_plain(struct flow *flow, bool is_forward_proxy)
{
    struct http_session *session = session_new(flow, FLOW_OPENING_SECONDS);
    if (!session)
        return;
    session->is_forward_proxy = is_forward_proxy;
    h1_downstream_start(session);
}

bool session_has_unsent_bytes(struct http_session *session)
{
    LIST_EACH (link, &session->upstreams)
        if (conn_backlog(&upstream_at(link)->conn))
            return true;
    return false;
}

bool session_is_closing(const struct http_session *session)
{
    return session->origin != ORIGIN_OPEN || flow_proxy(session->flow)->draining;
}

void session_warn(struct http_session *session, const char *key, const char *format, ...)
{
    if (session->has_warned)
        return;
    session->has_warned = true;
    const char *host = flow_to(session->flow)->host.text;
    char words[512], text[sizeof words + NAME_LENGTH_MAX + 8], full_key[NAME_LENGTH_MAX + 64];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(words, sizeof words, format, values);
    va_end(values);
    (void)snprintf(text, sizeof text, "%s: %s", host, words);
    (void)snprintf(full_key, sizeof full_key, "%s %s", key, host);
    proxy_warn(flow_proxy(session->flow), full_key, text);
}

uint64_t session_add(struct http_session *session, struct exchange *exchange)
{
    list_append(&session->exchanges, &exchange_client_stream(exchange)->link);
    session->shared->exchange_count++;
    return ++flow_proxy(session->flow)->traffic->last_request;
}

void session_remove(struct http_session *session, struct exchange *exchange,
                    const struct log_response *summary)
{
    list_remove(&exchange_client_stream(exchange)->link);
    session->shared->exchange_count--;
    if (!summary)
        return;
    struct proxy *proxy = flow_proxy(session->flow);
    struct proxy_request request = {.type = REQUEST_RESPONSE, .response = *summary};
    request.response.flow = flow_id(session->flow);
    proxy->traffic->lost += !monitor_send(&proxy->monitor, &request);
}

struct upstream *session_attach(struct http_session *session, struct exchange *exchange)
{
    bool upgrades = exchange_request(exchange)->upgrade.length;
    struct upstream *upstream = NULL;
    LIST_EACH (link, &session->upstreams)
        if (!upstream && upstream_has_room(upstream_at(link), upgrades))
            upstream = upstream_at(link);
    if (!upstream)
        upstream = upstream_new(session, upgrades                   ? OFFER_HTTP1_ONLY
                                         : session->client_is_http2 ? OFFER_HTTP2
                                                                    : OFFER_HTTP1);
    if (upstream)
        upstream_attach(upstream, exchange);
    return upstream;
}

void session_send_head(struct http_session *session, struct exchange *exchange,
                       const struct message *head)
{
    session->ops->send_head(session, exchange, head);
}

void session_wake_after(struct http_session *session, double seconds)
{
    deadline_set(&session->wake, seconds);
}

bool session_filter_reply(struct http_session *session, const struct host *named,
                          struct reply_filter **filter)
{
    return reply_filter_new(filter, &session->shared->secrets, flow_to(session->flow), named);
}

enum parse_result session_check_secrets(struct http_session *session, struct text names,
                                        struct error *error)
{
    return renewal_wait_check(&session->shared->renewals, flow_proxy(session->flow)->supervisor,
                              names, error);
}

void session_renew_secrets(struct http_session *session, struct text names, uint64_t sent_us)
{
    renewal_wait_refused(&session->shared->renewals, flow_proxy(session->flow)->supervisor, names,
                         sent_us);
}

void session_complete_record(const struct http_session *session, struct log_decision *record)
{
    record->to = *flow_to(session->flow);
    record->flow = flow_id(session->flow);
    record->via = flow_notes(session->flow)->via;
    record->whole_host = !verdict_passes(flow_verdict(session->flow));
}

void session_log_request(struct http_session *session, struct log_decision *record,
                         struct monitor_call *call)
{
    session_complete_record(session, record);
    flow_log_request(session->flow, record, call);
}

bool session_charge(struct http_session *session, enum direction direction, size_t count,
                    struct verdict *denial, const char **detail)
{
    if (flow_release_bytes(session->flow, direction, count))
        return true;
    bool cut = flow_proxy(session->flow)->cut;
    *denial = verdict_deny(cut ? REASON_CUT : REASON_LIMIT);
    *detail = cut ? NULL : proxy_bytes_detail(direction);
    return false;
}
