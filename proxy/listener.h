/* Accepts a sandbox's connections, and finds out where each is going. */
#pragma once

#include "proxy/flow/proxy.h"

/* Takes the descriptors. */
MUST_USE bool listeners_open(struct proxy *proxy, const enum listener_role *roles, int *fds,
                             size_t count, struct error *error);
/* Takes the connections that are waiting, and then no more. DNS is still answered. */
void listeners_drain(struct proxy *proxy);
void listeners_close(struct proxy *proxy);
