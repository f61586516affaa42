/* Compares the kernel's links, addresses, routes and nftables rules with those of a gateway. */
#pragma once

#include "base/buffer.h"
#include "netns-setup/gateway/ruleset.h"
#include "netns-setup/gateway/veth.h"

/* Adds "gateway: missing LINE", "sandbox: unexpected LINE" and so on for each difference. */
MUST_USE bool verify_gateway(const struct veth *veth, struct veth_sockets routes,
                             const struct nft_ruleset *ruleset, struct mnl_socket *nftables,
                             struct buffer *findings, struct error *error);
