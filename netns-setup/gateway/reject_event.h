/* Packets that the ruleset refused. */
#pragma once

#include "base/address.h"

#define REFUSAL_BATCH_MAX 64

enum refusal_set {
    REFUSAL_OTHER,
    REFUSAL_METADATA,
    REFUSAL_INTERNAL,
    REFUSAL_PORT, /* a SYN for the proxy, to a port that no rule names */
    REFUSAL_SET_COUNT,
};

/* Metadata has a queue in the kernel to itself, read first, so that no flood can crowd it out. */
enum refusal_queue {
    REFUSAL_QUEUE_METADATA,
    REFUSAL_QUEUE_REST,
    REFUSAL_QUEUE_COUNT,
};

struct refusal {
    struct endpoint to; /* port 0 unless TCP or UDP */
    uint8_t protocol;   /* IPPROTO_* */
    enum refusal_set set;
    uint32_t count;
};

struct refusal_batch {
    struct refusal items[REFUSAL_BATCH_MAX]; /* all different, in order of first appearance */
    size_t count;
    uint64_t lost; /* refused since the last batch, but never described */
};

struct protocol_string {
    char text[8];
};

/* "other", "metadata", "internal" or "port". */
const char *refusal_set_name(enum refusal_set set);
/* "tcp", "udp", "icmp" (either version) or the number. */
struct protocol_string refusal_protocol_name(const struct refusal *refusal);
/* Adds to an equal item's count, or appends. The batch is not full. */
void refusal_batch_add(struct refusal_batch *batch, const struct refusal *refusal);
