/* Reads one NFLOG message. The packet in it is the sandbox's own choice of bytes. No I/O. */
#pragma once

#include "netns-setup/gateway/reject_event.h"

struct nflog_entry {
    uint32_t sequence;
    struct refusal refusal;
};

/*
 * Fails unless the datagram starts with a numbered packet message that holds a whole IP header.
 * If the packet is cut short after that, the refusal says as much as is known.
 */
MUST_USE bool nflog_parse(struct text datagram, struct nflog_entry *entry);
