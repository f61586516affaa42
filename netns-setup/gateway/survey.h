/* Reads a namespace's links, addresses and routes, and holds them against a wire's. */
#pragma once

#include "netns-setup/gateway/inventory.h"
#include "netns-setup/gateway/wire.h"

/* Fails if any link could lead out. If `adopting`, what a lost gateway left does not count. */
MUST_USE bool survey_check_sealed(struct mnl_socket *sandbox, const struct wire *wire,
                                  bool adopting, struct error *error);
/* Lists what should be and what is in the namespace of `end`. Leaves errno set on failure. */
MUST_USE bool survey_take_inventory(struct mnl_socket *route, const struct wire *wire,
                                    const struct wire_end *end, struct inventory *inventory);
