/* DNS over TCP (RFC 7766), one query at a time. */
#pragma once

#include "proxy/flow/flow.h"

void dns_stream_start(struct flow *flow);
