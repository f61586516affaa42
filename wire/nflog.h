/* NFLOG messages, each of which holds a packet that the ruleset refused. The sandbox chose its
 * bytes. */
#pragma once

#include "base/address.h"

/* Why the ruleset refused a packet. Each reason is a chain, whose name is the log prefix. */
enum refusal_set {
    REFUSAL_OTHER,
    REFUSAL_METADATA,
    REFUSAL_INTERNAL,
    REFUSAL_PORT, /* a SYN for the proxy, to a port that no rule names */
    REFUSAL_SET_COUNT,
};

/* Follows that name in the log prefix of a held SYN. */
#define REFUSAL_HELD_SUFFIX "-held"

struct refused_packet {
    struct endpoint to; /* port 0 unless TCP or UDP */
    uint8_t protocol;   /* IPPROTO_* */
    enum refusal_set set;
    uint32_t count;
    /* A SYN that the ruleset dropped, and has left for Postern to answer. */
    bool is_held;
    struct endpoint from;
    uint32_t tcp_sequence;
};

struct nflog_entry {
    uint32_t sequence;
    struct refused_packet refusal;
};

struct protocol_string {
    char text[8];
};

/*
 * Fails unless the datagram starts with a numbered packet message that holds a whole IP header.
 * If the packet is truncated after that header, the port is 0.
 */
MUST_USE bool nflog_parse(struct text datagram, struct nflog_entry *entry);
/* "other", "metadata", "internal" or "port". */
const char *refusal_set_name(enum refusal_set set);
/* "tcp", "udp", "icmp" (either version) or the number. */
struct protocol_string refusal_protocol_name(const struct refused_packet *refusal);
