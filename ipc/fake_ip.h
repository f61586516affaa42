/*
 * The stand-in addresses of one sandbox, each of which means one name for the sandbox's life. The
 * monitor assigns them and saves them in the ledger. The proxy has a copy.
 */
#pragma once

#include "base/error.h"
#include "base/hashmap.h"
#include "rules/host.h"

#include <sys/types.h>

struct fake_ips {
    uint32_t first; /* the address for index 0 */
    struct hashmap by_name;
    struct fake_ip **by_index;
    uint32_t capacity;
    off_t end; /* where the ledger's next name goes */
};

/* Reads the ledger's names. Call fake_ips_free also if this fails. */
MUST_USE bool fake_ips_load(struct fake_ips *table, int ledger_fd,
                            const struct address_range *range, struct error *error);
void fake_ips_free(struct fake_ips *table);

MUST_USE bool fake_ips_find(const struct fake_ips *table, const struct address *address,
                            struct host *name);
/* For the monitor: the name's address, a new one if need be. False if none can be had or saved. */
MUST_USE bool fake_ips_assign(struct fake_ips *table, int ledger_fd, const struct host *name,
                              struct address *address);
/* For the proxy: notes what the monitor assigned. */
MUST_USE bool fake_ips_set(struct fake_ips *table, const struct host *name,
                           const struct address *address);
