/* Asks the host's DNS servers, through c-ares, for a name's addresses, or its TXT or SRV records.
 * Keeps nothing. */
#pragma once

#include "ipc/command.h"
#include "monitor/dns_result.h"
#include "wire/dns_codec.h"

#include <ev.h>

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
