/*
 * One sandbox's resolved names. An answer is pinned for its TTL, within bounds,
 * and asked for once.
 */
#pragma once

#include "base/hashmap.h"
#include "base/task.h"
#include "monitor/host_net.h"

struct dns_cache {
    struct host_net *network;
    struct hashmap by_name;
    struct list by_age; /* those that have their result, the longest unused first */
    size_t asking;
};

struct dns_cache_request {
    struct list link; /* linked while it waits */
    struct task *owner;
    struct dns_result result;
    struct dns_records *records; /* from malloc, if TXT or SRV records were found */
};

void dns_cache_init(struct dns_cache *cache, struct host_net *network);
void dns_cache_free(struct dns_cache *cache);

/* Answers from the hosts file or a entry, sending nothing. False if the name must be asked for. */
MUST_USE bool dns_cache_find(struct dns_cache *cache, const struct host *name,
                             struct dns_result *result);
/* Fills in the request's result, now or later: then it unlinks it and schedules its owner. */
void dns_cache_ask(struct dns_cache *cache, const struct host *name,
                   struct dns_cache_request *request);
/* The same for a name's TXT or SRV records, which are not kept. */
void dns_cache_ask_records(struct dns_cache *cache, const struct host *name, uint16_t type,
                           struct dns_cache_request *request);
/* Has the next dial try this address first. */
void dns_cache_prefer(struct dns_cache *cache, const struct host *name,
                      const struct address *address);
/* Has it try this address last. */
void dns_cache_demote(struct dns_cache *cache, const struct host *name,
                      const struct address *address);
