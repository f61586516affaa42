/* The supervisor's side of a sandbox's ledger, which proxy/protocol.h describes. */
#pragma once

#include "base/error.h"
#include "proxy/protocol.h"

#include <jansson.h>

/* Opens the file, making it if need be; NULL makes one in memory. Returns -1 on failure. */
MUST_USE int ledger_open(const char *path, struct error *error);
/*
 * Takes the ledger for this daemon. Fails while a worker of an earlier one, which shares that
 * daemon's lock, is still writing its last records.
 */
MUST_USE bool ledger_claim(int fd);
/* A worker wrote these numbers, so they may be anything. What cannot be read is 0. */
struct ledger ledger_read(int fd);
/* Only while no worker has the sandbox. Leaves the names alone. */
void ledger_write(int fd, const struct ledger *ledger);
void ledger_add(struct ledger *sum, const struct ledger *ledger);
/* The counts, as the `stop` record and the control API give them. NULL for want of memory. */
MUST_USE json_t *ledger_totals(const struct ledger *ledger);
