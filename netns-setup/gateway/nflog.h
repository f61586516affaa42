/* Receives the packets that the ruleset logs, and counts those that the kernel had no room for. */
#pragma once

#include "base/error.h"
#include "netns-setup/gateway/netlink.h"
#include "netns-setup/gateway/reject_event.h"

struct nflog {
    struct mnl_socket *socket; /* NETLINK_NETFILTER, in the gateway; the caller's to open */
    uint32_t next_sequence;
    /* Both wrap. A gap shows only once a later packet arrives; the socket's count shows at once. */
    uint32_t skipped, reported;
};

MUST_USE bool nflog_subscribe(struct nflog *log, uint16_t group, struct error *error);
/* As gateway_read_refusals, but adds to what `batch` has. */
bool nflog_read(struct nflog *log, struct refusal_batch *batch);
