/*
 * Answers a sandbox's DNS queries, whichever server they were for. A query itself goes no further:
 * the monitor is asked about the name, and judges it (gate 1).
 */
#pragma once

#include "proxy/flow/flow.h"

/* Reads some of the queries that wait on `fd`, which must stay open until dns_udp_drop. */
void dns_udp_receive(struct proxy *proxy, int fd);
/* Forgets the queries that have no answer yet. */
void dns_udp_drop(struct proxy *proxy);

/* DNS over TCP (RFC 7766), one query at a time. */
void dns_tcp_start(struct flow *flow);
