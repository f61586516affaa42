/* The explicit proxy's first words: CONNECT, SOCKS5, or a request with an absolute URL. */
#pragma once

#include "proxy/flow/flow.h"

void forward_proxy_start(struct flow *flow);
