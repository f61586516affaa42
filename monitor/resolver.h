/* Asks the host's DNS servers, through c-ares, for a name's addresses, or its TXT or SRV records.
 * Keeps nothing. */
#pragma once

#include "base/address.h"
#include "wire/dns_codec.h"

#include <ev.h>

#define RESOLVER_SERVERS_MAX 8
#define ANSWER_ADDRESSES_MAX 16 /* half of them for each family, if it has as many */

struct resolver_settings {
    struct endpoint servers[RESOLVER_SERVERS_MAX];
    uint32_t zones[RESOLVER_SERVERS_MAX]; /* the interface of a link-local server, or 0 */
    size_t server_count;
    int timeout_ms, attempts;
    bool tcp_only;
};

enum answer_kind {
    ANSWER_FAILED,
    ANSWER_NOT_FOUND,
    ANSWER_FOUND,
};

struct answer {
    enum answer_kind kind;
    const char *detail; /* a constant, unless found */
    int ttl;
    size_t count;
    struct address addresses[ANSWER_ADDRESSES_MAX]; /* families by turns, as RFC 8305 section 4 */
};

/* Embed this. It must stay until `answered` is called: once, and perhaps before resolver_ask
 * returns. */
struct query {
    const char *name;
    /* NULL for addresses. Otherwise its type is asked for, and it is filled in if found. */
    struct dns_records *records;
    void (*answered)(struct query *query, const struct answer *answer);
};

MUST_USE struct resolver *resolver_new(struct ev_loop *loop);
/* Queries under way fail. */
void resolver_free(struct resolver *resolver);
/* If the settings are new, queries under way start again with them. */
void resolver_configure(struct resolver *resolver, const struct resolver_settings *settings);
void resolver_ask(struct resolver *resolver, struct query *query);

/* Orders and bounds a list of addresses. */
void answer_fill(struct answer *answer, const struct address *addresses, size_t count, int ttl);
/* Moves that address, if the answer has it, to `place`. The others keep their order. */
void answer_move(struct answer *answer, struct address address, size_t place);
