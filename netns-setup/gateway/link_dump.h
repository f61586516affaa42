/* Reads a namespace's links, addresses and routes, and holds them against a wire's. */
#pragma once

#include "netns-setup/gateway/inventory.h"
#include "netns-setup/gateway/veth.h"

/* Fails if any link could lead out. If `adopting`, what a lost gateway left does not count. */
MUST_USE bool survey_check_sealed(struct mnl_socket *sandbox, const struct veth *wire,
                                  bool adopting, struct error *error);
/* Lists what should be and what is in the namespace of `end`. Leaves errno set on failure. */
MUST_USE bool survey_take_inventory(struct mnl_socket *route, const struct veth *wire,
                                    const struct veth_end *end, struct inventory *inventory);
