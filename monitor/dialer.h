/*
 * The one way out to an origin. A dialer judges the destination, resolves the name, vets each
 * address (gate 4), and connects, directly or through the parent proxy. It writes one `connect`
 * record whatever the outcome, and passes the socket to the proxy only once the log has that.
 */
#pragma once

#include "monitor/sandbox.h"

/* These serve the requests of ipc/proxy_request.h, and return false if one breaks its rules. */
MUST_USE bool dialer_serve(struct monitor_sandbox *sandbox, uint32_t id,
                           const struct dial_request *request);
MUST_USE bool dialer_send_line(struct monitor_sandbox *sandbox, uint32_t id, struct text method,
                               struct text target);
void dialer_cancel(struct monitor_sandbox *sandbox, uint32_t id);
