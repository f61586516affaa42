/* Passes the packets that a gateway refused to the sandbox's monitor, at a limited rate. */
#pragma once

#include "base/list.h"
#include "ipc/command.h"
#include "netns-setup/gateway/nflog_reader.h"

#include <ev.h>

#define REFUSALS_PER_SECOND 1000

struct sandbox;

/* A zeroed pump is stopped. */
struct nflog_pump {
    struct sandbox *sandbox;
    ev_io readable[REFUSAL_QUEUE_COUNT];
    ev_timer pause;
    uint64_t lost, lost_told_us;
    struct list held; /* SYNs whose process is being searched for */
};

void nflog_pump_start(struct nflog_pump *refusals, struct sandbox *sandbox);
/* Logs and resets the held SYN that a search was for. False if it was for none. */
bool nflog_pump_take_answer(struct nflog_pump *refusals, const struct process_command *answer);
/* Passes on every waiting packet. Call it before the sandbox's last records are written. */
void nflog_pump_drain(struct nflog_pump *refusals);
void nflog_pump_stop(struct nflog_pump *refusals);
