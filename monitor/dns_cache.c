#include "monitor/dns_cache.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TTL_SECONDS_LEAST 5
#define TTL_SECONDS_MOST 300
#define ENTRIES_MAX 4096
#define ASKING_MAX 512
/* A sandbox gets more than this only while the resolver has room to spare. */
#define ASKING_ASSURED 8

struct dns_cache_entry {
    struct list link;
    struct dns_cache *cache; /* NULL if they were freed while this was being asked */
    struct resolver_query query;
    struct list waiting;
    bool asking;
    uint64_t expires_us, generation;
    struct dns_result result;
    char key[]; /* the name; for TXT and SRV, after the type's number and a space */
};

void dns_cache_init(struct dns_cache *cache, struct host_net *network)
{
    *cache = (struct dns_cache){.network = network};
    list_init(&cache->by_age);
}

static void entry_release(void *value)
{
    struct dns_cache_entry *entry = value;
    entry->cache = NULL;
    if (!entry->asking)
        free(entry);
}

void dns_cache_free(struct dns_cache *cache)
{
    hashmap_free(&cache->by_name, entry_release);
}

static void entry_drop(struct dns_cache_entry *entry)
{
    hashmap_remove(&entry->cache->by_name, text_of(entry->key));
    list_remove(&entry->link);
    free(entry->query.records);
    free(entry);
}

static void entry_keep(struct dns_cache_entry *entry, const struct dns_result *result)
{
    int seconds = result->ttl < TTL_SECONDS_LEAST ? TTL_SECONDS_LEAST : result->ttl;
    entry->result = *result;
    /* A parent is given one address at a time, and many have no IPv6. */
    if (entry->cache->network->parent.dial && result->addresses[0].version == 6 &&
        result->count > 1 && result->addresses[1].version == 4)
        dns_result_move(&entry->result, result->addresses[1], 0);
    entry->expires_us =
        clock_monotonic_us() + size_min((size_t)seconds, TTL_SECONDS_MOST) * 1000000;
    entry->generation = entry->cache->network->generation;
    list_append(&entry->cache->by_age, &entry->link);
}

static void request_take_records(struct dns_cache_request *request,
                                 const struct dns_records *records)
{
    if ((request->records = malloc(sizeof *records)))
        *request->records = *records;
    else
        request->result = (struct dns_result){.detail = "out of memory"};
}

static void on_answered(struct resolver_query *query, const struct dns_result *result)
{
    struct dns_cache_entry *entry = CONTAINER_OF(query, struct dns_cache_entry, query);
    if (!entry->cache) {
        free(query->records);
        free(entry);
        return;
    }
    entry->asking = false;
    entry->cache->asking--;
    bool kept = result->kind == DNS_RESULT_FOUND && !query->records;
    if (kept)
        entry_keep(entry, result);
    for (struct list *link; (link = list_pop(&entry->waiting));) {
        struct dns_cache_request *request = CONTAINER_OF(link, struct dns_cache_request, link);
        request->result = kept ? entry->result : *result;
        if (query->records && result->kind == DNS_RESULT_FOUND)
            request_take_records(request, query->records);
        task_schedule(request->owner);
    }
    if (!kept)
        entry_drop(entry);
}

static struct dns_cache_entry *entry_new(struct dns_cache *cache, struct text key)
{
    if (cache->by_name.count >= ENTRIES_MAX && !list_empty(&cache->by_age))
        entry_drop(CONTAINER_OF(cache->by_age.next, struct dns_cache_entry, link));
    struct dns_cache_entry *entry = calloc(1, sizeof *entry + key.length + 1);
    if (!entry)
        return NULL;
    entry->cache = cache;
    memcpy(entry->key, key.data, key.length);
    entry->query = (struct resolver_query){.name = entry->key, .answered = on_answered};
    list_init(&entry->waiting);
    if (hashmap_put(&cache->by_name, text_of(entry->key), entry))
        return entry;
    free(entry);
    return NULL;
}

bool dns_cache_find(struct dns_cache *cache, const struct host *name, struct dns_result *result)
{
    struct dns_cache_entry *entry = hashmap_get(&cache->by_name, host_text(name));
    if (entry && !entry->asking) {
        if (entry->generation == cache->network->generation &&
            clock_monotonic_us() < entry->expires_us) {
            list_append(&cache->by_age, &entry->link);
            *result = entry->result;
            return true;
        }
        entry_drop(entry);
        entry = NULL;
    }
    const struct address *listed;
    size_t count = host_net_find_local(cache->network, name, &listed);
    if (count == 0)
        return false;
    dns_result_fill(result, listed, count, TTL_SECONDS_MOST);
    /* Pinned too, so that the address that worked is remembered. */
    if (!entry && (entry = entry_new(cache, host_text(name)))) {
        entry_keep(entry, result);
        *result = entry->result;
    }
    return true;
}

/* `type` is DNS_TYPE_A for addresses of both families. */
static void ask(struct dns_cache *cache, struct text key, uint16_t type,
                struct dns_cache_request *request)
{
    struct dns_cache_entry *entry = hashmap_get(&cache->by_name, key);
    if (entry) {
        list_append(&entry->waiting, &request->link);
        return;
    }
    size_t most = resolver_has_spare_room(cache->network->resolver) ? ASKING_MAX : ASKING_ASSURED;
    if (cache->asking >= most || !(entry = entry_new(cache, key))) {
        request->result = (struct dns_result){.detail = "too many look-ups are under way"};
        return;
    }
    if (type != DNS_TYPE_A) {
        if (!(entry->query.records = calloc(1, sizeof *entry->query.records))) {
            entry_drop(entry);
            request->result = (struct dns_result){.detail = "out of memory"};
            return;
        }
        entry->query.records->type = type;
        entry->query.name += text_find(key, ' ') + 1;
    }
    list_append(&entry->waiting, &request->link);
    entry->asking = true;
    cache->asking++;
    resolver_ask(cache->network->resolver, &entry->query);
}

void dns_cache_ask(struct dns_cache *cache, const struct host *name,
                   struct dns_cache_request *request)
{
    if (!dns_cache_find(cache, name, &request->result))
        ask(cache, host_text(name), DNS_TYPE_A, request);
}

void dns_cache_ask_records(struct dns_cache *cache, const struct host *name, uint16_t type,
                           struct dns_cache_request *request)
{
    char key[sizeof "65535 " + NAME_LENGTH_MAX];
    (void)snprintf(key, sizeof key, "%u %s", type, name->text);
    ask(cache, text_of(key), type, request);
}

void dns_cache_prefer(struct dns_cache *cache, const struct host *name,
                      const struct address *address)
{
    struct dns_cache_entry *entry = hashmap_get(&cache->by_name, host_text(name));
    if (entry)
        dns_result_move(&entry->result, *address, 0);
}

void dns_cache_demote(struct dns_cache *cache, const struct host *name,
                      const struct address *address)
{
    struct dns_cache_entry *entry = hashmap_get(&cache->by_name, host_text(name));
    if (entry && entry->result.count > 1)
        dns_result_move(&entry->result, *address, entry->result.count - 1);
}
