/* A gateway's nftables ruleset, as data. nft.c installs it, and verify.c compares against it. */
#pragma once

#include "base/subnet.h"
#include "netns-setup/gateway/interval.h"

#define RULESET_TABLE "postern"
#define RULESET_PRIORITY (-150) /* "mangle": after fragments are put together */
#define CHAIN_RULES_MAX 24
#define HELD_SYNS_PER_SECOND 10 /* in each refusing chain */
#define HELD_SYNS_BURST 20

enum chain_action {
    ACTION_DROP,
    ACTION_ACCEPT,
    ACTION_PROXY, /* to the transparent listener; on to the next rule if there is none */
    ACTION_JUMP,
    ACTION_GOTO,
    ACTION_LOG,  /* with the chain's name as the prefix */
    ACTION_HOLD, /* logs and drops a few SYNs a second; others go on to the next rule */
    ACTION_RESET,
    ACTION_UNREACHABLE,
};

struct set_info {
    const char *name;
    uint8_t version; /* of its addresses; 0 for a set of ports */
};

/* A condition left zero holds for every packet. */
struct chain_rule {
    const struct set_info *to_set;
    const struct set_info *syn_not_to_set; /* a SYN without ACK, to a port outside this set */
    uint32_t not_from_link;
    uint16_t port;
    struct address from; /* IPv6 only */
    struct address_range to;
    uint8_t protocol;
    uint8_t first_type, last_type; /* of ICMP */
    enum chain_action action;
    uint16_t log_group;
    const char *target; /* the chain to jump or go to */
};

enum set_id {
    SET_METADATA4,
    SET_METADATA6,
    SET_INTERNAL4,
    SET_INTERNAL6,
    SET_NAMED4, /* from here on, they depend on the policy */
    SET_NAMED6,
    SET_PORTS,
    SET_COUNT,
};

/* Each chain comes after those that it leads to. */
enum chain_id {
    CHAIN_METADATA,
    CHAIN_INTERNAL,
    CHAIN_OTHER,
    CHAIN_PORT,
    CHAIN_PROXY,
    CHAIN_AUDIT, /* depends on the policy */
    CHAIN_PREROUTING,
    CHAIN_COUNT,
};

struct nft_ruleset {
    struct subnet plan;
    struct intervals sets[SET_COUNT];
    bool audit;
    bool holds_syns;
};

struct chain {
    const char *name;
    struct chain_rule rules[CHAIN_RULES_MAX];
    size_t count;
};

extern const struct set_info ruleset_sets[SET_COUNT];

/* Fails only for want of memory. Free the ruleset either way. */
MUST_USE bool ruleset_make(struct nft_ruleset *ruleset, const struct subnet *plan,
                           const struct policy *policy);
void ruleset_free(struct nft_ruleset *ruleset);
struct chain ruleset_chain(const struct nft_ruleset *ruleset, enum chain_id which);
