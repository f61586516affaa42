/* Opens a flow's TLS, standing in for its host, so that each request can be judged. */
#pragma once

#include "proxy/sandbox/flow.h"

/* The client's input begins with a hello whose name has been judged. */
void inspect_start(struct flow *flow);
