/* A flow whose bytes are passed on unread: dialled, logged, and only then relayed. */
#pragma once

#include "proxy/flow/flow.h"

/* Queues a forward proxy's reply. `failure` is NULL if the tunnel is open. */
typedef void connect_reply_fn(struct flow *flow, const struct log_decision *failure);

/* For any bytes, and for --host-port. `reply` may be NULL. */
void tunnel_start(struct flow *flow, connect_reply_fn *reply);
/* For TLS whose hello, the first `hello_size` bytes of the client's input, has been judged. */
void tunnel_start_tls(struct flow *flow, size_t hello_size);
/* For --publish: joins two connections, and owns both. */
void tunnel_publish(struct proxy *proxy, int inside_fd, int outside_fd, uint16_t port);

/* After a dial that failed, and has been logged: tells the client, and ends the flow. */
void tunnel_fail(struct flow *flow, const struct monitor_reply *outcome, connect_reply_fn *reply);
