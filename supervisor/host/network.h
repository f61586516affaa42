/* Keeps the monitors informed of the host's resolvers, hosts file and addresses. */
#pragma once

#include "supervisor/process/monitors.h"

#include <jansson.h>

/*
 * Configures the monitors now and on every change. `resolvers`, unless empty, replace those of
 * resolv.conf; `listeners` are Postern's own. Both are arrays of "ADDR:PORT", and are retained.
 */
MUST_USE struct host_network *host_network_watch(struct ev_loop *loop, struct monitors *monitors,
                                                 json_t *resolvers, json_t *listeners,
                                                 struct error *error);
/* Retains `listeners`. If the monitors cannot be told now, it warns and tries again. */
void host_network_set_listeners(struct host_network *network, json_t *listeners);
void host_network_free(struct host_network *network);
