#include "proxy/exchange/upstream.h"

#include "certs/tls.h"
#include "proxy/dial/dial.h"
#include "proxy/exchange/conn_pool.h"
#include "proxy/worker.h"

#include <stdlib.h>
#include <string.h>

static struct exchange *exchange_at(struct list *link)
{
    return CONTAINER_OF(link, struct exchange, origin_link);
}

static void origin_fail(struct origin *origin, const struct dial_outcome *outcome)
{
    origin->spent = true;
    LIST_EACH (link, &origin->exchanges) {
        struct exchange *exchange = exchange_at(link);
        exchange->address = outcome->address;
        exchange->parent = outcome->parent;
        if (outcome->error)
            exchange_fail(exchange, outcome->error, outcome->detail);
        else
            exchange_refuse(exchange, outcome->verdict, outcome->detail);
    }
}

static void origin_fail_with(struct origin *origin, const char *error, const char *detail)
{
    origin_fail(origin, &(struct dial_outcome){.error = error,
                                               .detail = detail,
                                               .address = origin->address,
                                               .parent = origin->parent});
}

void origin_lose(struct origin *origin, const char *detail)
{
    origin->spent = origin->torn = true;
    LIST_EACH (link, &origin->exchanges) {
        struct exchange *exchange = exchange_at(link);
        if (exchange->phase != EXCHANGE_SENT || (origin->used && exchange_is_idempotent(exchange)))
            exchange_retry(exchange, detail);
        else
            exchange_fail(exchange, "reset", detail);
    }
}

/* Requests that waited in the hope of HTTP/2 each get a connection of their own if it is not. */
static void origin_ready(struct origin *origin, const struct origin_driver *driver)
{
    if (!driver->start(origin)) {
        origin_fail_with(origin, "failed", "the proxy is out of memory");
        return;
    }
    origin->driver = driver;
    origin->capacity = driver == &origin2_driver ? STREAMS_MAX : 1;
    deadline_stop(&origin->idle);
    size_t place = 0;
    LIST_EACH (link, &origin->exchanges) {
        if (place++ < origin->capacity)
            exchange_connected(exchange_at(link), &origin->address, origin->parent);
        else
            exchange_retry(exchange_at(link), "the origin does not speak HTTP/2");
    }
    pool_refile(origin);
}

static void origin_handshake(struct origin *origin)
{
    enum parse_result result = conn_handshake(&origin->wire);
    SSL *ssl = conn_ssl(&origin->wire);
    struct error words;
    if (result == PARSE_DONE) {
        origin_ready(origin, tls_chose_http2(ssl) ? &origin2_driver : &origin1_driver);
    } else if (result == PARSE_BAD && tls_upstream_verify_failure(ssl)) {
        error_set(&words,
                  "the origin's certificate was refused: %s; if a private CA issued it, give "
                  "that with --upstream-ca",
                  tls_upstream_verify_failure(ssl));
        origin_fail_with(origin, "certificate", words.message);
    } else if (result == PARSE_BAD) {
        error_set(&words, "TLS with the origin failed: %s",
                  origin->wire.ended ? "it hung up" : tls_failure());
        origin_fail_with(origin, "tls", words.message);
    } else if (origin->idle.passed) {
        origin_fail_with(origin, "timeout", "the origin did not finish the TLS handshake");
    }
}

static void origin_start_tls(struct origin *origin)
{
    struct sandbox *sandbox = origin->sandbox;
    struct error error;
    struct tls_upstream *client = worker_trust_client(&sandbox->worker->trust, &error);
    struct text name =
        origin->server_name ? text_of(origin->server_name) : host_text(&origin->to.host);
    if (client && !sandbox->sessions)
        sandbox->sessions = tls_sessions_new();
    SSL *ssl = !client ? NULL
                       : tls_upstream_open(client, name, origin->to.port,
                                           origin->http1_only ? TLS_OFFER_HTTP1 : TLS_OFFER_HTTP2,
                                           sandbox->sessions, &error);
    if (!ssl) {
        origin_fail_with(origin, "tls", error.message);
    } else if (!conn_start_tls(&origin->wire, ssl)) {
        origin_fail_with(origin, "tls", "the proxy is out of memory");
    } else {
        deadline_set(&origin->idle, DIAL_SECONDS);
        origin_handshake(origin);
    }
}

static void origin_dial(struct origin *origin)
{
    enum dial_state state = dial_step(origin->dial, &origin->wire);
    const struct dial_outcome *outcome = dial_outcome(origin->dial);
    if (state == DIAL_BUSY)
        return;
    if (state != DIAL_DONE) {
        origin_fail(origin, outcome);
        return;
    }
    origin->address = outcome->address;
    origin->parent = outcome->parent;
    dial_free(origin->dial);
    origin->dial = NULL;
    conn_keep_alive(&origin->wire);
    if (origin->to.protocol == PROTOCOL_TLS)
        origin_start_tls(origin);
    else
        origin_ready(origin, &origin1_driver);
}

static void origin_advance(struct origin *origin)
{
    enum journal_progress progress =
        journal_await(&origin->sandbox->worker->journal, origin->mark, &origin->task);
    if (progress == JOURNAL_PENDING)
        return;
    if (progress == JOURNAL_FAILED)
        origin_fail(origin, &(struct dial_outcome){.verdict = verdict_deny(REASON_LIMIT),
                                                   .detail = "the log cannot be written"});
    else if (origin->dial)
        origin_dial(origin);
    else if (!origin->driver)
        origin_handshake(origin);
    else
        origin->driver->step(origin);
}

static void origin_run(struct task *task)
{
    struct origin *origin = CONTAINER_OF(task, struct origin, task);
    if (origin->exchange_count == 0 && (!origin->driver || origin->idle.passed))
        origin->spent = true;
    if (!origin->spent)
        origin_advance(origin);
    if (origin->spent && origin->exchange_count)
        origin_lose(origin, "the connection to the origin was lost");
    if (origin->spent || (origin->retired && origin->exchange_count == 0))
        origin_free(origin);
}

struct origin *origin_new(const struct exchange *exchange)
{
    const struct flow *flow = exchange->flow;
    struct sandbox *sandbox = flow->sandbox;
    bool secure = flow->to.protocol == PROTOCOL_TLS;
    struct origin *origin = calloc(1, sizeof *origin);
    if (!origin)
        return NULL;
    origin->sandbox = sandbox;
    origin->to = flow->to;
    origin->http1_only = exchange->request.websocket;
    origin->capacity =
        secure && exchange->request.version == 20 && !exchange->attempts ? STREAMS_MAX : 1;
    origin->generation = sandbox->worker->network.generation;
    list_init(&origin->exchanges);
    list_prepend(&sandbox->origins, &origin->link);
    sandbox->origin_count++;
    task_init(&origin->task, &sandbox->lane, origin_run);
    deadline_init(&origin->idle, &origin->task);
    task_schedule(&origin->task);
    origin->dial = dial_new(sandbox, &origin->to, secure ? DIAL_STREAM : DIAL_HTTP, &origin->task);
    bool is_alias = flow->inspected && flow->seen;
    origin->mark = is_alias ? journal_mark(&sandbox->worker->journal) : 0;
    if (origin->dial && (!is_alias || (origin->server_name = strdup(flow->seen))))
        return origin;
    origin_free(origin);
    return NULL;
}

void origin_free(struct origin *origin)
{
    INVARIANT(origin->exchange_count == 0);
    if (origin->driver)
        origin->driver->release(origin);
    if (origin->driver && !origin->torn && conn_ssl(&origin->wire))
        conn_finish(&origin->wire, false);
    conn_close(&origin->wire, origin->torn);
    dial_free(origin->dial);
    deadline_stop(&origin->idle);
    task_cancel(&origin->task);
    list_remove(&origin->link);
    pool_count_spare(origin, false);
    origin->sandbox->origin_count--;
    free(origin->server_name);
    free(origin);
}
