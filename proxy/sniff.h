/*
 * Decides how a flow whose destination is known will be carried, by the rules
 * and its first bytes.
 */
#pragma once

#include "proxy/flow/flow.h"
#include "rules/gates.h"

/* Sets the flow's verdict and protocol to the likeliest. */
MUST_USE enum gates_route route_choose(struct flow *flow);
/* Chooses, and goes that way. */
void route_start(struct flow *flow);
