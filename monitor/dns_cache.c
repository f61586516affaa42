#include "monitor/dns_cache.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIN_SECONDS_LEAST 5
#define PIN_SECONDS_MOST 300
#define PINS_MAX 4096
#define ASKING_MAX 512

struct pin {
    struct list link;
    struct dns_cache *pins; /* NULL if they were freed while this was being asked */
    struct query query;
    struct list waiting;
    bool asking;
    uint64_t expires_us, generation;
    struct answer answer;
    char key[]; /* the name; for TXT and SRV, after the type's number and a space */
};

void dns_cache_init(struct dns_cache *pins, struct network *network)
{
    *pins = (struct dns_cache){.network = network};
    list_init(&pins->by_age);
}

static void pin_release(void *value)
{
    struct pin *pin = value;
    pin->pins = NULL;
    if (!pin->asking)
        free(pin);
}

void dns_cache_free(struct dns_cache *pins)
{
    hashmap_free(&pins->by_name, pin_release);
}

static void pin_drop(struct pin *pin)
{
    hashmap_remove(&pin->pins->by_name, text_of(pin->key));
    list_remove(&pin->link);
    free(pin->query.records);
    free(pin);
}

static void pin_keep(struct pin *pin, const struct answer *answer)
{
    int seconds = answer->ttl < PIN_SECONDS_LEAST ? PIN_SECONDS_LEAST : answer->ttl;
    pin->answer = *answer;
    /* A parent is given one address at a time, and many have no IPv6. */
    if (pin->pins->network->parent.dial && answer->addresses[0].version == 6 && answer->count > 1 &&
        answer->addresses[1].version == 4)
        answer_move(&pin->answer, answer->addresses[1], 0);
    pin->expires_us = clock_monotonic_us() + size_min((size_t)seconds, PIN_SECONDS_MOST) * 1000000;
    pin->generation = pin->pins->network->generation;
    list_append(&pin->pins->by_age, &pin->link);
}

static void request_take_records(struct dns_cache_request *request,
                                 const struct dns_records *records)
{
    if ((request->records = malloc(sizeof *records)))
        *request->records = *records;
    else
        request->answer = (struct answer){.detail = "out of memory"};
}

static void on_answered(struct query *query, const struct answer *answer)
{
    struct pin *pin = CONTAINER_OF(query, struct pin, query);
    if (!pin->pins) {
        free(query->records);
        free(pin);
        return;
    }
    pin->asking = false;
    pin->pins->asking--;
    bool kept = answer->kind == ANSWER_FOUND && !query->records;
    if (kept)
        pin_keep(pin, answer);
    for (struct list *link; (link = list_pop(&pin->waiting));) {
        struct dns_cache_request *request = CONTAINER_OF(link, struct dns_cache_request, link);
        request->answer = kept ? pin->answer : *answer;
        if (query->records && answer->kind == ANSWER_FOUND)
            request_take_records(request, query->records);
        task_schedule(request->owner);
    }
    if (!kept)
        pin_drop(pin);
}

static struct pin *pin_new(struct dns_cache *pins, struct text key)
{
    if (pins->by_name.count >= PINS_MAX && !list_empty(&pins->by_age))
        pin_drop(CONTAINER_OF(pins->by_age.next, struct pin, link));
    struct pin *pin = calloc(1, sizeof *pin + key.length + 1);
    if (!pin)
        return NULL;
    pin->pins = pins;
    memcpy(pin->key, key.data, key.length);
    pin->query = (struct query){.name = pin->key, .answered = on_answered};
    list_init(&pin->waiting);
    if (hashmap_put(&pins->by_name, text_of(pin->key), pin))
        return pin;
    free(pin);
    return NULL;
}

bool dns_cache_find(struct dns_cache *pins, const struct host *name, struct answer *answer)
{
    struct pin *pin = hashmap_get(&pins->by_name, host_text(name));
    if (pin && !pin->asking) {
        if (pin->generation == pins->network->generation &&
            clock_monotonic_us() < pin->expires_us) {
            list_append(&pins->by_age, &pin->link);
            *answer = pin->answer;
            return true;
        }
        pin_drop(pin);
        pin = NULL;
    }
    const struct address *listed;
    size_t count = network_find_local(pins->network, name, &listed);
    if (count == 0)
        return false;
    answer_fill(answer, listed, count, PIN_SECONDS_MOST);
    /* Pinned too, so that the address that worked is remembered. */
    if (!pin && (pin = pin_new(pins, host_text(name)))) {
        pin_keep(pin, answer);
        *answer = pin->answer;
    }
    return true;
}

/* `type` is DNS_TYPE_A for addresses of both families. */
static void ask(struct dns_cache *pins, struct text key, uint16_t type,
                struct dns_cache_request *request)
{
    struct pin *pin = hashmap_get(&pins->by_name, key);
    if (pin) {
        list_append(&pin->waiting, &request->link);
        return;
    }
    if (pins->asking >= ASKING_MAX || !(pin = pin_new(pins, key))) {
        request->answer = (struct answer){.detail = "too many look-ups are under way"};
        return;
    }
    if (type != DNS_TYPE_A) {
        if (!(pin->query.records = calloc(1, sizeof *pin->query.records))) {
            pin_drop(pin);
            request->answer = (struct answer){.detail = "out of memory"};
            return;
        }
        pin->query.records->type = type;
        pin->query.name += text_find(key, ' ') + 1;
    }
    list_append(&pin->waiting, &request->link);
    pin->asking = true;
    pins->asking++;
    resolver_ask(pins->network->resolver, &pin->query);
}

void dns_cache_ask(struct dns_cache *pins, const struct host *name,
                   struct dns_cache_request *request)
{
    if (!dns_cache_find(pins, name, &request->answer))
        ask(pins, host_text(name), DNS_TYPE_A, request);
}

void dns_cache_ask_records(struct dns_cache *pins, const struct host *name, uint16_t type,
                           struct dns_cache_request *request)
{
    char key[sizeof "65535 " + NAME_LENGTH_MAX];
    (void)snprintf(key, sizeof key, "%u %s", type, name->text);
    ask(pins, text_of(key), type, request);
}

void dns_cache_prefer(struct dns_cache *pins, const struct host *name,
                      const struct address *address)
{
    struct pin *pin = hashmap_get(&pins->by_name, host_text(name));
    if (pin)
        answer_move(&pin->answer, *address, 0);
}

bool dns_cache_demote(struct dns_cache *pins, const struct host *name,
                      const struct address *address)
{
    struct pin *pin = hashmap_get(&pins->by_name, host_text(name));
    if (!pin || pin->answer.count < 2)
        return false;
    answer_move(&pin->answer, *address, pin->answer.count - 1);
    return true;
}
