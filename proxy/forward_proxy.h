/* The explicit proxy: learns a flow's destination from CONNECT or SOCKS5, or hands it to HTTP. */
#pragma once

#include "proxy/flow/flow.h"

void forward_proxy_start(struct flow *flow);
