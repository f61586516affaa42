/* A flow whose bytes are passed on unread: dialled, logged, and only then relayed. */
#pragma once

#include "proxy/dial/dial.h"
#include "proxy/flow/flow.h"

/* Queues an explicit proxy's reply. `failure` is NULL if the tunnel is open. */
typedef void connect_reply_fn(struct flow *flow, const struct entry *failure);

/* For any bytes. `herald` may be NULL. */
void tunnel_start(struct flow *flow, connect_reply_fn *herald);
/* For TLS whose hello, the first `hello_size` bytes of the client's input, has been judged. */
void tunnel_start_tls(struct flow *flow, size_t hello_size);
/* For --host-port. */
void tunnel_start_unscreened(struct flow *flow);
/* For --publish: joins two connections, and owns both. */
void tunnel_publish(struct sandbox *sandbox, int inside_fd, int outside_fd, uint16_t port);

/* Logs a dial that did not succeed, tells the client as far as it can, and ends the flow. */
void tunnel_fail(struct flow *flow, const struct dial_outcome *outcome, connect_reply_fn *herald);
