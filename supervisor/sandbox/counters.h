/* The supervisor's side of a sandbox's ledger, which ipc/shared_state.h describes. */
#pragma once

#include "base/error.h"
#include "ipc/shared_state.h"

#include <jansson.h>

/* Opens the file, making it if need be; NULL makes one in memory. Returns -1 on failure. */
MUST_USE int ledger_open(const char *path, struct error *error);
/*
 * Locks the ledger for this daemon. Fails while a monitor of an earlier daemon, which shares that
 * daemon's lock, is still writing its last records.
 */
MUST_USE bool ledger_claim(int fd);
/* A monitor wrote these numbers, so they are untrusted. Any that cannot be read are 0. */
struct ledger ledger_read(int fd);
void ledger_add(struct ledger *sum, const struct ledger *ledger);
/* The counts, as the `stop` record and the control API give them. NULL for want of memory. */
MUST_USE json_t *ledger_totals(const struct ledger *ledger);
/* Gives a new ledger the stand-in addresses of another, and none of its counts. */
MUST_USE bool ledger_copy_names(int from, int to, struct error *error);
