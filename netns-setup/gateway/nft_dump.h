/* Reads a namespace's whole nftables ruleset, to hold it against a layout. */
#pragma once

#include "netns-setup/gateway/inventory.h"
#include "netns-setup/gateway/netlink.h"
#include "netns-setup/gateway/nft_rules.h"

/* Lists tables, chains, rules and set elements. Leaves errno set on failure. */
MUST_USE bool readback_take_inventory(struct mnl_socket *socket, const struct layout *layout,
                                      struct inventory *inventory);
