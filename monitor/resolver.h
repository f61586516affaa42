/* Asks the host's DNS servers, through c-ares, for a name's addresses, or its TXT or SRV records.
 * Keeps nothing. */
#pragma once

#include "ipc/command.h"
#include "wire/dns_codec.h"

#include <ev.h>

#define ANSWER_ADDRESSES_MAX 16 /* half of them for each family, if it has as many */

enum dns_result_kind {
    DNS_RESULT_FAILED,
    DNS_RESULT_NOT_FOUND,
    DNS_RESULT_FOUND,
};

struct dns_result {
    enum dns_result_kind kind;
    const char *detail; /* a constant, unless found */
    int ttl;
    size_t count;
    struct address addresses[ANSWER_ADDRESSES_MAX]; /* families by turns, as RFC 8305 section 4 */
};

/* Embed this. It must stay until `answered` is called: once, and perhaps before resolver_ask
 * returns. */
struct resolver_query {
    const char *name;
    /* NULL for addresses. Otherwise its type is asked for, and it is filled in if found. */
    struct dns_records *records;
    void (*answered)(struct resolver_query *query, const struct dns_result *result);
};

MUST_USE struct resolver *resolver_new(struct ev_loop *loop);
/* Is less than half of the room for queries, which all sandboxes share, in use? */
bool resolver_has_spare_room(const struct resolver *resolver);
/* Queries under way fail. */
void resolver_free(struct resolver *resolver);
/* If the settings are new, queries under way start again with them. */
void resolver_configure(struct resolver *resolver, const struct resolver_settings *settings);
void resolver_ask(struct resolver *resolver, struct resolver_query *query);

/* Orders and bounds a list of addresses. */
void dns_result_fill(struct dns_result *result, const struct address *addresses, size_t count,
                     int ttl);
/* Moves that address, if the answer has it, to `place`. The others keep their order. */
void dns_result_move(struct dns_result *result, struct address address, size_t place);
