/* Passes the packets that a gateway refused to the tenant's worker, at a pace that harms nobody. */
#pragma once

#include "netns-setup/gateway/refusal.h"

#include <ev.h>

#define REFUSALS_PER_SECOND 1000

struct tenant;

/* Zeroed, it is stopped. */
struct refusals {
    struct tenant *tenant;
    ev_io readable[REFUSAL_QUEUE_COUNT];
    ev_timer pause;
    uint64_t lost, lost_told_us;
};

void refusals_start(struct refusals *refusals, struct tenant *tenant);
/* Passes on all that waits, before the tenant's last records. */
void refusals_drain(struct refusals *refusals);
void refusals_stop(struct refusals *refusals);
