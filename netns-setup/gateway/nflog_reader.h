/* Receives the packets that the ruleset logs, and counts those that the kernel had no room for. */
#pragma once

#include "base/error.h"
#include "wire/nflog.h"

#define REFUSAL_BATCH_MAX 64

/*
 * Packets to metadata addresses have their own queue, read first, so that a flood cannot hide one.
 * Other held SYNs have one too, so that a flood cannot keep them from their reset.
 */
enum refusal_queue {
    REFUSAL_QUEUE_METADATA,
    REFUSAL_QUEUE_REST,
    REFUSAL_QUEUE_HELD, /* only if the ruleset holds SYNs */
    REFUSAL_QUEUE_COUNT,
};

struct refusal_batch {
    struct refused_packet
        items[REFUSAL_BATCH_MAX]; /* all different, in order of first appearance */
    size_t count;
    uint64_t lost; /* refused since the last batch, but never described */
};

struct nflog_reader {
    struct mnl_socket *socket; /* NETLINK_NETFILTER, in the gateway; the caller opens it */
    uint32_t next_sequence;
    /* Packets missing from the sequence, and losses already reported. Both counts wrap. */
    uint32_t skipped, reported;
};

MUST_USE bool nflog_subscribe(struct nflog_reader *log, uint16_t group, struct error *error);
/* As gateway_read_refusals, but adds to what `batch` has. */
bool nflog_read(struct nflog_reader *log, struct refusal_batch *batch);
/* Adds to an equal item's count, or appends, as always for a held SYN. The batch must not be full.
 */
void refusal_batch_add(struct refusal_batch *batch, const struct refused_packet *refusal);
