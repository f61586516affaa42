#include "proxy/exchange/session.h"

#include "proxy/exchange/upstream.h"
#include "proxy/flow/host_check.h"
#include "proxy/log/deny_message.h"
#include "proxy/worker.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* The mark of a record that could not be queued. */
#define MARK_LOST UINT64_MAX

void http_shared_free(struct http_shared *shared)
{
    if (!shared)
        return;
    secrets_free(shared->secrets);
    tls_sessions_free(shared->tls_sessions);
    hashmap_free(&shared->alpn_fallbacks, free);
    free(shared);
}

static void session_step(struct flow *flow)
{
    struct http_session *session = flow->state;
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
    struct http_session *session = flow->state;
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
    struct http_session *session = flow->state;
    if (!flow->to.host.length)
        return true;
    flow->verdict = policy_judge_connection(flow->sandbox->policy, &flow->to);
    bool passes = verdict_passes(flow->verdict) && recheck_claimed_host(flow);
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
    struct http_session *session = flow_enter_new(flow, &ops, sizeof *session, seconds);
    if (!session)
        return NULL;
    session->flow = flow;
    session->client = &flow->client;
    session->task = &flow->task;
    session->shared = flow->sandbox->http;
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

bool session_is_closing(const struct http_session *session)
{
    return session->origin != ORIGIN_OPEN || session->flow->sandbox->draining;
}

void session_warn(struct http_session *session, const char *key, const char *format, ...)
{
    if (session->has_warned)
        return;
    session->has_warned = true;
    const char *host = session->flow->to.host.text;
    char words[512], text[sizeof words + NAME_LENGTH_MAX + 8], full_key[NAME_LENGTH_MAX + 64];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(words, sizeof words, format, values);
    va_end(values);
    (void)snprintf(text, sizeof text, "%s: %s", host, words);
    (void)snprintf(full_key, sizeof full_key, "%s %s", key, host);
    notice_warning(session->flow->sandbox, full_key, text);
}

uint64_t session_add(struct http_session *session, struct exchange *exchange)
{
    list_append(&session->exchanges, &exchange_client_stream(exchange)->link);
    session->shared->exchange_count++;
    return ++session->flow->sandbox->ledger->last_request;
}

void session_remove(struct http_session *session, struct exchange *exchange,
                    struct response_summary *summary)
{
    list_remove(&exchange_client_stream(exchange)->link);
    session->shared->exchange_count--;
    if (!summary)
        return;
    summary->flow = session->flow->id;
    response_write(session->flow->sandbox, summary);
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

static uint64_t write_entry(struct sandbox *sandbox, const struct entry *entry)
{
    return entry_write(sandbox, entry) ? journal_mark(&sandbox->worker->journal) : MARK_LOST;
}

/* A flow whose address was refused gets a second record if a later dial passes. */
uint64_t session_log_connect(struct http_session *session, const struct dial_outcome *outcome)
{
    struct flow *flow = session->flow;
    bool is_refused = outcome && !outcome->error && !verdict_passes(outcome->verdict);
    if (!flow->to.host.length || (flow->logged && (flow->passed || !outcome || is_refused)))
        return journal_mark(&flow->sandbox->worker->journal);
    if (outcome) {
        flow->address = outcome->address;
        flow->parent = parent_dial_name(outcome->parent);
    }
    struct entry entry = flow_entry(flow);
    if (is_refused && outcome->address.version)
        entry.verdict = outcome->verdict;
    entry.error = outcome ? outcome->error : NULL;
    entry.quiet = true; /* the request's record tells the user */
    flow->logged = true;
    flow->passed = verdict_passes(entry.verdict);
    return write_entry(flow->sandbox, &entry);
}

void session_complete_entry(const struct http_session *session, struct entry *entry)
{
    const struct flow *flow = session->flow;
    entry->to = &flow->to;
    entry->flow = flow->id;
    entry->via = flow->via;
    entry->whole_host = !verdict_passes(flow->verdict);
}

uint64_t session_log_request(struct http_session *session, struct entry entry)
{
    session_log_connect(session, entry.error ? &(struct dial_outcome){.error = entry.error} : NULL);
    session_complete_entry(session, &entry);
    return write_entry(session->flow->sandbox, &entry);
}

bool session_await_log(struct http_session *session, uint64_t mark, struct verdict *verdict,
                       const char **detail)
{
    enum journal_progress progress =
        mark == MARK_LOST
            ? JOURNAL_FAILED
            : journal_await(&session->flow->sandbox->worker->journal, mark, session->task);
    if (progress == JOURNAL_FAILED) {
        *verdict = verdict_deny(REASON_LIMIT);
        *detail = "the log cannot be written";
    }
    return progress != JOURNAL_PENDING;
}

bool session_charge(struct http_session *session, enum direction direction, size_t count,
                    struct verdict *denial, const char **detail)
{
    if (flow_charge_bytes(session->flow, direction, count))
        return true;
    bool cut = session->flow->sandbox->cut;
    *denial = verdict_deny(cut ? REASON_CUT : REASON_LIMIT);
    *detail = cut ? NULL : quota_detail(direction);
    return false;
}
