/*
 * A connection to an origin: dialled, verified if it is TLS, and then driven as
 * HTTP/1 or HTTP/2.
 */
#pragma once

#include "proxy/exchange/exchange.h"

/* Requests on one HTTP/2 connection, on either side. */
#define STREAMS_MAX 100

struct origin;

struct origin_driver {
    bool (*start)(struct origin *origin);
    /* Does all that can be done now. To end the connection it calls origin_lose or sets `spent`. */
    void (*step)(struct origin *origin);
    /* An exchange whose request was sent is leaving, finished or not. */
    void (*detach)(struct origin *origin, struct exchange *exchange);
    void (*release)(struct origin *origin);
};

extern const struct origin_driver origin1_driver, origin2_driver;

struct origin {
    struct list link;
    struct sandbox *sandbox;
    struct task task;
    struct deadline idle;
    struct destination to;
    char *server_name; /* to prove, where that is not the host; or NULL */
    uint64_t mark;     /* of the record that has `server_name`, or 0 */
    bool http1_only;

    struct dial *dial;
    struct conn wire;
    struct address address;
    enum parent_dial parent;
    const struct origin_driver *driver; /* NULL until it is ready */
    void *state;

    struct list exchanges;
    size_t exchange_count, capacity;
    uint64_t generation, idle_since_us;
    bool used;    /* the origin has taken a request on it */
    bool spare;   /* it waits for a request */
    bool retired; /* it takes no new ones */
    bool spent;   /* it closes at its next turn, with a reset if `torn` */
    bool torn;
};

/* For the destination of the exchange's flow. NULL for want of memory. */
MUST_USE struct origin *origin_new(const struct exchange *exchange);
/* It must have no exchanges. */
void origin_free(struct origin *origin);
/* The connection is of no more use: each exchange is sent again if that is safe, or fails. */
void origin_lose(struct origin *origin, const char *detail);
