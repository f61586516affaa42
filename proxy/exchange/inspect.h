/* Ends a flow's TLS with a certificate for its host, so that each request can be judged. */
#pragma once

#include "proxy/flow/flow.h"
#include "wire/client_hello.h"

/* The client's input begins with `hello`, whose name has been judged. */
void inspect_start(struct flow *flow, const struct hello *hello);
