#include "proxy/exchange/exchange.h"

#include "base/clock.h"
#include "proxy/exchange/authorize.h"
#include "proxy/exchange/conn_pool.h"
#include "proxy/exchange/local_reply.h"
#include "proxy/worker.h"

#include <stdlib.h>

#define ATTEMPTS_MAX 4
#define INTERIMS_MAX 16
#define SECRET_NAMES_MAX (64 * 1024)

static struct entry exchange_entry(struct exchange *exchange)
{
    return (struct entry){
        .event = EVENT_REQUEST,
        .verdict = exchange->verdict,
        .to = &exchange->flow->to,
        .address = &exchange->address,
        .request = exchange->facts.method.length ? &exchange->facts : NULL,
        .flow = exchange->flow->id,
        .request_id = exchange->id,
        .via = exchange->flow->via,
        .parent = parent_dial_name(exchange->parent),
        .secret = buffer_length(&exchange->secrets) ? buffer_string(&exchange->secrets) : NULL,
        .whole_host = !verdict_passes(exchange->flow->verdict),
        .uncounted = exchange->logged && verdict_passes(exchange->verdict),
    };
}

/*
 * The flow's own record waits for its first request, to give the address that it came to. If that
 * address was refused, the first request that does go out brings a second record.
 */
static bool exchange_log(struct exchange *exchange, const struct entry *entry)
{
    struct flow *flow = exchange->flow;
    bool kept = true;
    bool has_turned =
        !flow->passed && verdict_passes(flow->verdict) && verdict_passes(entry->verdict);
    if ((!flow->logged || has_turned) && flow->to.host.length) {
        struct entry connect = flow_entry(flow);
        flow->address = exchange->address;
        if (!verdict_passes(entry->verdict) && exchange->address.version)
            connect.verdict = entry->verdict;
        connect.parent = entry->parent;
        connect.error = entry->error;
        connect.quiet = true;
        connect.uncounted = !verdict_passes(connect.verdict) && !verdict_passes(entry->verdict);
        flow->logged = true;
        flow->passed = verdict_passes(connect.verdict);
        kept = entry_write(flow->sandbox, &connect);
    }
    exchange->logged = true;
    exchange->passed |= verdict_passes(entry->verdict);
    return entry_write(flow->sandbox, entry) && kept;
}

void exchange_finish(struct exchange *exchange)
{
    pool_detach(exchange);
    task_cancel(&exchange->task);
    exchange->phase = EXCHANGE_OVER;
    body_discard(&exchange->upload);
    task_schedule(&exchange->flow->task);
}

/* Says so in a reply if the client has none yet. Otherwise all it can be shown is a broken one. */
static void exchange_give_up(struct exchange *exchange, const struct entry *entry, unsigned status,
                             const char *why)
{
    struct body *download = &exchange->download;
    exchange_finish(exchange);
    exchange->why = why;
    exchange->error = entry->error ? entry->error : why;
    if (exchange->head_sent || (exchange->responded && verdict_passes(entry->verdict))) {
        download->failed |= !download->ended || exchange->upgraded;
        return;
    }
    message_free(&exchange->response);
    body_free(download);
    exchange->response = (struct message){0};
    body_start(download, &exchange->response, false);
    exchange->upgraded = false;
    exchange->responded = true;
    download->failed =
        !reply_compose(entry, status, &exchange->request, &exchange->response, &download->bytes);
    if (exchange->response.framing == FRAMING_NONE)
        buffer_free(&download->bytes);
}

static void exchange_deny(struct exchange *exchange, struct verdict verdict,
                          struct http_fault fault)
{
    exchange->verdict = verdict;
    struct entry entry = exchange_entry(exchange);
    entry.detail = fault.detail;
    exchange_log(exchange, &entry);
    exchange_give_up(exchange, &entry, fault.status ? fault.status : 403, "policy");
}

void exchange_refuse(struct exchange *exchange, struct verdict verdict, const char *detail)
{
    exchange_deny(exchange, verdict, (struct http_fault){0, detail});
}

void exchange_reject(struct exchange *exchange, struct http_fault fault)
{
    exchange_deny(exchange, reply_verdict(fault), fault);
}

void exchange_fail(struct exchange *exchange, const char *error, const char *detail)
{
    struct entry entry = exchange_entry(exchange);
    entry.error = error;
    entry.detail = detail;
    if (!exchange->responded)
        exchange_log(exchange, &entry);
    exchange_give_up(exchange, &entry, reply_status(&entry), "origin-reset");
}

bool exchange_spend(struct exchange *exchange, enum direction direction, size_t count)
{
    if (count == 0 || flow_charge_bytes(exchange->flow, direction, count)) {
        exchange->bytes[direction] += count;
        return true;
    }
    exchange->verdict = verdict_deny(exchange->flow->sandbox->cut ? REASON_CUT : REASON_LIMIT);
    struct entry entry = exchange_entry(exchange);
    entry.detail = exchange->flow->sandbox->cut ? NULL : quota_detail(direction);
    exchange->download.failed = true;
    exchange_give_up(exchange, &entry, 403, "limit");
    return false;
}

static void exchange_run(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    if (exchange->phase == EXCHANGE_WAITING && !exchange->origin) {
        pool_attach(exchange);
        return;
    }
    if (exchange->phase != EXCHANGE_LOGGING)
        return;
    enum journal_progress progress =
        journal_await(&exchange->flow->sandbox->worker->journal, exchange->mark, task);
    if (progress == JOURNAL_FAILED) {
        exchange_refuse(exchange, verdict_deny(REASON_LIMIT), "the log cannot be written");
    } else if (progress == JOURNAL_WRITTEN) {
        exchange->phase = EXCHANGE_CLEARED;
        exchange_stir(exchange);
    }
}

struct exchange *exchange_new(struct flow *flow,
                              void (*send_interim)(struct exchange *, const struct message *))
{
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return NULL;
    exchange->flow = flow;
    exchange->id = ++flow->sandbox->ledger->last_request;
    exchange->began_us = clock_monotonic_us();
    exchange->send_interim = send_interim;
    exchange->secrets = BUFFER(SECRET_NAMES_MAX);
    task_init(&exchange->task, &flow->sandbox->lane, exchange_run);
    flow->sandbox->exchange_count++;
    return exchange;
}

static void exchange_log_response(const struct exchange *exchange)
{
    bool whole = exchange->status && (exchange->download.ended || exchange->upgraded);
    struct response_summary summary = {
        .flow = exchange->flow->id,
        .request_id = exchange->id,
        .status = exchange->status,
        .error = exchange->error || whole ? exchange->error : "abandoned",
        .bytes_out = exchange->bytes[UPLOAD],
        .bytes_in = exchange->bytes[DOWNLOAD],
        .duration_ms = (clock_monotonic_us() - exchange->began_us) / 1000,
    };
    response_write(exchange->flow->sandbox, &summary);
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    if (exchange->phase == EXCHANGE_WAITING && !exchange->logged) {
        struct entry entry = exchange_entry(exchange);
        entry.error = "abandoned";
        entry.quiet = true;
        exchange_log(exchange, &entry);
    }
    if (exchange->passed)
        exchange_log_response(exchange);
    pool_detach(exchange);
    task_cancel(&exchange->task);
    list_remove(&exchange->client_link);
    message_free(&exchange->request);
    message_free(&exchange->response);
    body_free(&exchange->upload);
    body_free(&exchange->download);
    buffer_free(&exchange->secrets);
    exchange->flow->sandbox->exchange_count--;
    free(exchange);
}

void exchange_begin(struct exchange *exchange, bool relaying)
{
    struct http_fault fault = {0};
    body_start(&exchange->upload, &exchange->request, true);
    exchange->verdict = gate_judge(exchange, relaying, &fault);
    if (!verdict_passes(exchange->verdict)) {
        exchange_deny(exchange, exchange->verdict, fault);
        return;
    }
    exchange->phase = EXCHANGE_WAITING;
    task_schedule(&exchange->task);
}

bool exchange_rejudge(struct exchange *exchange)
{
    exchange->verdict.rule = NULL;
    if (exchange->phase == EXCHANGE_READING || exchange->phase == EXCHANGE_OVER)
        return true;
    exchange->verdict = gate_rejudge(exchange);
    if (verdict_passes(exchange->verdict))
        return true;
    exchange_refuse(exchange, exchange->verdict, "the policy has changed");
    return false;
}

void exchange_connected(struct exchange *exchange, const struct address *address,
                        enum parent_dial parent)
{
    bool same = exchange->logged && address_equal(&exchange->address, address);
    exchange->address = *address;
    exchange->parent = parent;
    exchange->phase = EXCHANGE_LOGGING;
    struct entry entry = exchange_entry(exchange);
    /* A record that could not be kept is one that the log will never have. */
    exchange->mark = same || exchange_log(exchange, &entry)
                         ? journal_mark(&exchange->flow->sandbox->worker->journal)
                         : 0;
    task_schedule(&exchange->task);
    if (exchange->mark == 0)
        exchange_refuse(exchange, verdict_deny(REASON_LIMIT), "the log cannot be written");
}

/* Alt-Svc would send the client to ports and protocols that are refused. */
static void drop_unwanted_fields(const struct exchange *exchange, struct message *response)
{
    for (size_t i = response->field_count; i-- > 0;) {
        struct text name = response->fields[i].name;
        if (text_equal_nocase(name, TEXT("alt-svc")) ||
            (exchange->exclusive && text_equal_nocase(name, TEXT("set-cookie"))))
            message_remove(response, i);
    }
}

void exchange_respond(struct exchange *exchange, struct message *response)
{
    bool switches = response->status == 101;
    body_stop_keeping(&exchange->upload);
    drop_unwanted_fields(exchange, response);
    task_schedule(&exchange->flow->task);
    if (switches && !(response->websocket && exchange->request.websocket)) {
        exchange_fail(exchange, "bad-response",
                      "the origin switched to a protocol that was not asked for");
    } else if (response->status >= 200 || switches) {
        exchange->status = response->status;
        exchange->response = *response;
        *response = (struct message){0};
        exchange->response.websocket = exchange->upgraded = switches;
        if (switches) {
            exchange->response.framing = FRAMING_TO_CLOSE;
            body_free(&exchange->upload);
            body_start(&exchange->upload, &exchange->response, false);
        }
        body_start(&exchange->download, &exchange->response, false);
        exchange->responded = true;
    } else if (++exchange->interims <= INTERIMS_MAX) {
        exchange->send_interim(exchange, response);
    }
    message_free(response);
}

bool exchange_is_idempotent(const struct exchange *exchange)
{
    static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};
    for (size_t i = 0; i < ARRAY_LENGTH(methods); i++)
        if (text_equal(exchange->request.method, text_of(methods[i])))
            return true;
    return false;
}

void exchange_retry(struct exchange *exchange, const char *detail)
{
    /* An HTTP/2 origin that serves a few requests on each connection is busy, not broken. */
    bool is_queueing = exchange->origin->driver == &origin2_driver && exchange->origin->used;
    bool has_tried_enough =
        is_queueing ? ++exchange->requeues >= STREAMS_MAX : ++exchange->attempts >= ATTEMPTS_MAX;
    if (exchange->responded || has_tried_enough || !body_rewind(&exchange->upload)) {
        exchange_fail(exchange, "reset", detail);
        return;
    }
    pool_detach(exchange);
    exchange->phase = EXCHANGE_WAITING;
    task_schedule(&exchange->task);
}

void exchange_stir(struct exchange *exchange)
{
    if (exchange->origin)
        task_schedule(&exchange->origin->task);
}
