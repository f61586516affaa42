/* One nftables rule, stated as data, and its translation to the kernel's expressions. */
#pragma once

#include "base/address.h"

#include <libnftnl/rule.h>
#include <netinet/in.h> /* before any linux/netfilter.h, which would otherwise clash with it */

#define FILTER_TABLE "postern"

enum filter_action {
    FILTER_DROP,
    FILTER_ACCEPT,
    FILTER_PROXY, /* to the transparent listener; on to the next rule if there is none */
    FILTER_JUMP,
    FILTER_GOTO,
    FILTER_LOG, /* with the chain's name as the prefix */
    FILTER_RESET,
    FILTER_UNREACHABLE,
};

struct filter_set {
    const char *name;
    uint8_t version; /* of its addresses; 0 for a set of ports */
};

/* A condition left zero holds for every packet. */
struct filter {
    const struct filter_set *to_set;
    const struct filter_set *syn_not_to_set; /* a SYN without ACK, to a port outside this set */
    uint32_t not_from_link;
    uint16_t port;
    struct address from; /* IPv6 only */
    struct address_range to;
    uint8_t protocol;
    uint8_t first_type, last_type; /* of ICMP */
    enum filter_action action;
    uint16_t log_group;
    const char *target; /* the chain to jump or go to */
};

/* NULL for want of memory. */
MUST_USE struct nftnl_rule *filter_compile(const struct filter *filter, const char *chain);
