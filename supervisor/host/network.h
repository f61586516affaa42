/* Keeps the workers told of the host's resolvers, hosts file and addresses. */
#pragma once

#include "supervisor/workers/pool.h"

#define HOST_FILE_MAX (64 * 1024 * 1024)

/*
 * Briefs the pool now and on every change. `resolvers` replace those of resolv.conf unless there
 * are none; `listeners` are Postern's own. Both are arrays of "ADDR:PORT", and are retained.
 */
MUST_USE struct host_network *host_network_watch(struct ev_loop *loop, struct pool *pool,
                                                 json_t *resolvers, json_t *listeners,
                                                 struct error *error);
void host_network_free(struct host_network *network);
