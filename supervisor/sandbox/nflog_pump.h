/* Passes the packets that a gateway refused to the sandbox's monitor, at a pace that harms nobody.
 */
#pragma once

#include "netns-setup/gateway/nflog_reader.h"

#include <ev.h>

#define REFUSALS_PER_SECOND 1000

struct sandbox;

/* Zeroed, it is stopped. */
struct nflog_pump {
    struct sandbox *sandbox;
    ev_io readable[REFUSAL_QUEUE_COUNT];
    ev_timer pause;
    uint64_t lost, lost_told_us;
};

void nflog_pump_start(struct nflog_pump *refusals, struct sandbox *sandbox);
/* Passes on all that waits, before the sandbox's last records. */
void nflog_pump_drain(struct nflog_pump *refusals);
void nflog_pump_stop(struct nflog_pump *refusals);
