/* Decides how a flow whose destination is known is carried, by the rules and its first bytes. */
#pragma once

#include "proxy/flow/flow.h"

void sniff_start(struct flow *flow);
