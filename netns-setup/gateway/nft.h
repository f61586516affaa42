/* Translates a ruleset into nftables messages. Each call that takes a socket is one transaction. */
#pragma once

#include "netns-setup/gateway/netlink.h"
#include "netns-setup/gateway/ruleset.h"

#include <libnftnl/rule.h>
#include <netinet/in.h> /* before any linux/netfilter.h, which would otherwise clash with it */

#define NFT_MODULES "nf_tables nft_tproxy nft_log nft_limit nft_reject_inet nfnetlink_log"

/* Only adds: after a deletion, closing the socket would wait for an RCU grace period. */
MUST_USE bool nft_install(struct mnl_socket *socket, const struct nft_ruleset *ruleset,
                          struct error *error);
/* Replaces those parts that depend on the policy and differ. */
MUST_USE bool nft_update(struct mnl_socket *socket, const struct nft_ruleset *from,
                         const struct nft_ruleset *to, struct error *error);

/* NULL for want of memory. */
MUST_USE struct nftnl_rule *nft_compile_rule(const struct chain_rule *spec, const char *chain);
