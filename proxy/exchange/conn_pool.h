/*
 * A sandbox's connections to origins, and which exchange uses which. None is
 * shared with another.
 */
#pragma once

#include "proxy/exchange/upstream.h"

/* Finds the exchange a connection, or starts one. */
void pool_attach(struct exchange *exchange);
/* Harmless if it has none. Never frees the origin, which may be at work. */
void pool_detach(struct exchange *exchange);
/* After a change to an origin's capacity, or to whether it is retired. */
void pool_refile(struct origin *origin);
/* Counts it among the connections that wait to be reused, or stops doing so. */
void pool_count_spare(struct origin *origin, bool spare);

/* Ends the connections to addresses that the policy no longer allows. */
void pool_rejudge(struct sandbox *sandbox);
/* Closes every connection. The sandbox's flows have ended. */
void pool_close(struct sandbox *sandbox);
