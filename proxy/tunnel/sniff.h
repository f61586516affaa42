/*
 * Decides how a flow whose destination is known will be carried, by the rules
 * and its first bytes.
 */
#pragma once

#include "proxy/sandbox/flow.h"

enum route {
    ROUTE_REFUSED,
    ROUTE_RAW,  /* any bytes are allowed, so the origin is dialled at once */
    ROUTE_READ, /* it depends on what the client says first */
};

/* Sets the flow's verdict and protocol to the likeliest. */
MUST_USE enum route route_choose(struct flow *flow);
/* Chooses, and goes that way. */
void route_start(struct flow *flow);
