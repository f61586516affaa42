/*
 * A session's connection to its origin: dialled, logged, verified if it is TLS, and then driven as
 * HTTP/1 or HTTP/2.
 */
#pragma once

#include "certs/tls_upstream.h"
#include "proxy/exchange/session.h"

/* What is offered to the origin by ALPN. */
enum upstream_offer {
    OFFER_HTTP1, /* and both protocols, if the origin does not agree to it */
    OFFER_HTTP2, /* likewise */
    OFFER_BOTH,
    OFFER_HTTP1_ONLY,
};

enum upstream_state {
    UPSTREAM_DIALING,
    UPSTREAM_HANDSHAKE,
    UPSTREAM_READY,
    UPSTREAM_FAILED, /* keeps `outcome` for a request that has not come yet */
    UPSTREAM_CLOSED, /* will be freed in its next step */
};

struct upstream_ops {
    /* Sets `driver`. False if there is no memory. */
    bool (*start)(struct upstream *upstream);
    void (*step)(struct upstream *upstream);
    /* An exchange whose request was sent is leaving, finished or not. */
    void (*detach)(struct upstream *upstream, struct exchange *exchange);
    void (*release)(struct upstream *upstream);
};

extern const struct upstream_ops h1_upstream_ops, h2_upstream_ops;

struct upstream {
    struct list link;
    struct http_session *session;
    enum upstream_state state;
    enum upstream_offer offer;
    enum tls_offer offered; /* in the handshake under way */
    bool falls_back;        /* to offering both protocols */
    uint64_t flow_id;
    struct dial *dial;
    struct monitor_reply outcome; /* the address; if FAILED, also the cause */
    char *detail;                 /* owns outcome.detail */
    struct conn conn;
    struct deadline deadline;
    uint64_t handshake_us; /* when it began, and then how long it took */
    const struct upstream_ops *ops;
    void *driver;
    struct list exchanges;
    bool is_mirror;         /* it and the client's connection end together */
    bool has_answered;      /* the origin has spoken HTTP on it */
    bool wants_certificate; /* the origin asked for a client certificate */
    bool is_draining;       /* it takes no new requests */
    bool resets;            /* the origin must not take its end for the end of a request */
};

static inline struct upstream *upstream_at(struct list *link)
{
    return CONTAINER_OF(link, struct upstream, link);
}

/* Starts to dial the flow's destination, whose verdict passes. NULL if there is no memory. */
struct upstream *upstream_new(struct http_session *session, enum upstream_offer offer);
/* It must have no exchanges. */
void upstream_free(struct upstream *upstream, bool reset);
/* Does all that can be done now, and may free the upstream. */
void upstream_step(struct upstream *upstream);
/* Closes it if the new policy does not allow its address. */
void upstream_rejudge(struct upstream *upstream);

bool upstream_has_room(const struct upstream *upstream, bool for_upgrade);
void upstream_attach(struct upstream *upstream, struct exchange *exchange);
void upstream_detach(struct upstream *upstream, struct exchange *exchange);

/* For the drivers. */

/* Will carry nothing more. A mirror's client is told. */
void upstream_close(struct upstream *upstream);
/* The origin has ended the connection, or broken its protocol. Ends each exchange too. */
void upstream_lose(struct upstream *upstream, const char *detail);
/* Passes a response head on, as exchange_respond does. */
void upstream_respond(struct upstream *upstream, struct exchange *exchange,
                      struct message *response);
