/* The sandbox's list has the origins that can take an exchange first, the latest used foremost. */
#include "proxy/exchange/conn_pool.h"

#include "base/clock.h"
#include "proxy/dial/addr_filter.h"
#include "proxy/worker.h"

#define IDLE_SECONDS 30
/* Connections that no request is using. */
#define SPARE_MAX 256
/*
 * An origin may close an idle HTTP/1 connection just as a request sets out. One that cannot be
 * sent twice uses only a connection that is younger than any common server's limit.
 */
#define FRESH_US 1500000

static bool has_room(const struct origin *origin)
{
    return !origin->retired && !origin->spent && origin->exchange_count < origin->capacity;
}

void pool_refile(struct origin *origin)
{
    if (has_room(origin))
        list_prepend(&origin->sandbox->origins, &origin->link);
    else
        list_append(&origin->sandbox->origins, &origin->link);
}

void pool_count_spare(struct origin *origin, bool spare)
{
    origin->sandbox->spare_count -= origin->spare;
    origin->sandbox->spare_count += spare;
    origin->spare = spare;
}

static bool suits(const struct origin *origin, const struct exchange *exchange)
{
    const struct flow *flow = exchange->flow;
    if (origin->to.port != flow->to.port || origin->to.protocol != flow->to.protocol ||
        !host_equal(&origin->to.host, &flow->to.host) ||
        !text_equal(text_of(origin->server_name), text_of(flow->inspected ? flow->seen : NULL)) ||
        origin->generation != flow->sandbox->worker->network.generation)
        return false;
    if (!origin->driver)
        return exchange->request.version == 20 && exchange->attempts == 0;
    if (origin->driver == &origin2_driver)
        return !exchange->request.websocket;
    bool can_repeat = exchange_is_idempotent(exchange) && !exchange->facts.has_body;
    return exchange->attempts == 0 &&
           (can_repeat || clock_monotonic_us() - origin->idle_since_us < FRESH_US);
}

static struct origin *pool_find(const struct exchange *exchange)
{
    LIST_EACH (link, &exchange->flow->sandbox->origins) {
        struct origin *origin = CONTAINER_OF(link, struct origin, link);
        if (origin->exchange_count >= origin->capacity)
            break;
        if (has_room(origin) && suits(origin, exchange))
            return origin;
    }
    return NULL;
}

void pool_attach(struct exchange *exchange)
{
    struct origin *origin = pool_find(exchange);
    if (!origin && !(origin = origin_new(exchange))) {
        exchange_refuse(exchange, verdict_deny(REASON_LIMIT), "the proxy is out of memory");
        return;
    }
    exchange->origin = origin;
    list_append(&origin->exchanges, &exchange->origin_link);
    origin->exchange_count++;
    pool_count_spare(origin, false);
    pool_refile(origin);
    if (origin->driver)
        exchange_connected(exchange, &origin->address, origin->parent);
}

void pool_detach(struct exchange *exchange)
{
    struct origin *origin = exchange->origin;
    if (!origin)
        return;
    if (exchange->phase == EXCHANGE_SENT)
        origin->driver->detach(origin, exchange);
    exchange->origin = NULL;
    list_remove(&exchange->origin_link);
    if (--origin->exchange_count == 0) {
        origin->idle_since_us = clock_monotonic_us();
        origin->retired |= origin->sandbox->spare_count >= SPARE_MAX;
        pool_count_spare(origin, !origin->retired && !origin->spent);
        deadline_set(&origin->idle, IDLE_SECONDS);
    }
    pool_refile(origin);
    task_schedule(&origin->task);
}

void pool_rejudge(struct sandbox *sandbox)
{
    struct list all;
    list_init(&all);
    list_splice(&all, &sandbox->origins);
    for (struct list *next; (next = list_pop(&all));) {
        struct origin *origin = CONTAINER_OF(next, struct origin, link);
        struct verdict verdict = policy_judge_connection(sandbox->policy, &origin->to);
        if (verdict_passes(verdict) && origin->address.version)
            verdict = vet_address(sandbox, &origin->to, &origin->address);
        pool_refile(origin);
        if (verdict_passes(verdict))
            continue;
        origin->torn = true;
        LIST_EACH (link, &origin->exchanges)
            exchange_refuse(CONTAINER_OF(link, struct exchange, origin_link), verdict,
                            "the policy has changed");
        origin_free(origin);
    }
}

void pool_close(struct sandbox *sandbox)
{
    LIST_EACH (link, &sandbox->origins) {
        struct origin *origin = CONTAINER_OF(link, struct origin, link);
        origin->torn |= sandbox->cut;
        origin_free(origin);
    }
}
