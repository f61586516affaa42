/* Puts a layout into the kernel, on a NETLINK_NETFILTER socket. Each call is one transaction. */
#pragma once

#include "netns-setup/gateway/netlink.h"
#include "netns-setup/gateway/nft_rules.h"

#define RULESET_MODULES "nf_tables nft_tproxy nft_log nft_reject_inet nfnetlink_log"

/* Only adds: after a deletion, closing the socket would wait for an RCU grace period. */
MUST_USE bool ruleset_install(struct mnl_socket *socket, const struct layout *layout,
                              struct error *error);
/* Replaces those parts that depend on the policy and differ. */
MUST_USE bool ruleset_update(struct mnl_socket *socket, const struct layout *from,
                             const struct layout *to, struct error *error);
