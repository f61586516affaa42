/* The state that Postern's processes share through mapped files, and that outlives each of them. */
#pragma once

#include "base/error.h"
#include "rules/verdict.h"

/*
 * A sandbox's ledger is a file that only its monitor writes. It starts with this structure, which
 * is a released format: new fields go at the end. From LEDGER_NAMES_OFFSET on it lists the names
 * that have stand-in addresses, one a line.
 */
struct ledger {
    uint64_t seq; /* of the last record */
    uint64_t flows, flows_open;
    uint64_t bytes_out, bytes_in, log_bytes;
    uint64_t lookups, requests, packets;
    uint64_t allowed, audited, denied;
    uint64_t denied_for[32]; /* by enum reason */
    uint64_t cut;            /* set when cut_on fires, and cleared by `resume` */
    /* The monotonic clock and `log_bytes` when the 24 hours of limits.log began; 0 before. */
    uint64_t day_began_us, day_began_bytes;
    uint64_t last_request; /* the last number that a request was given */
};

#define LEDGER_NAMES_OFFSET 4096

_Static_assert(REASON_COUNT <= 32, "denied_for has a place for every reason");

/*
 * The counters that a sandbox's proxy keeps. They are in a memory file, so that no disk can stall
 * a proxy; the monitor copies them to the ledger. Readers must expect any values.
 */
struct traffic_counters {
    _Atomic uint64_t flows; /* the monitor also takes numbers, for closed ports */
    uint64_t flows_open, bytes_out, bytes_in, last_request;
    uint64_t lost; /* records that the proxy could not send */
};

struct monitor_status {
    /* The monotonic clock when a write to the log or a ledger began, or 0 if none is under way. */
    _Atomic uint64_t writing_since_us;
};

/* A memory file of zeros whose size no process can change. -1 on failure. */
MUST_USE int shared_state_create(size_t size, struct error *error);
/* NULL on failure. Release it with munmap(). */
MUST_USE void *shared_state_map(int fd, size_t size, struct error *error);

void ledger_take_traffic(struct ledger *ledger, const struct traffic_counters *traffic);
