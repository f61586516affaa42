/*
 * One request and its response, between a client's connection and an origin's, in whichever
 * versions of HTTP. The client's side owns it.
 *
 *   READING -> WAITING -> LOGGING -> CLEARED -> SENT -> OVER
 *
 * It is judged on leaving READING, waits for a connection, has its record written, and only then
 * is cleared to go. A refusal or a failure leads straight to OVER, with a reply of our own if the
 * origin gave none. A request that a reused connection lost may go back to WAITING.
 */
#pragma once

#include "proxy/dial/parent.h"
#include "proxy/exchange/body.h"
#include "proxy/sandbox/flow.h"

enum exchange_phase {
    EXCHANGE_READING,
    EXCHANGE_WAITING,
    EXCHANGE_LOGGING,
    EXCHANGE_CLEARED,
    EXCHANGE_SENT,
    EXCHANGE_OVER, /* no origin has anything more to do with it */
};

struct exchange {
    struct flow *flow;
    struct task task;
    enum exchange_phase phase;
    struct message request, response;
    struct body upload, download;

    /* The judgement. The destination is the flow's. */
    struct request_info facts;
    struct verdict verdict;
    struct host host;                  /* that the request names */
    struct authority_string authority; /* the same, as it is forwarded */
    struct buffer secrets;             /* names of those put into it */
    bool exclusive;
    bool logged;
    struct address address; /* that its record gives */
    enum parent_dial parent;
    uint64_t mark;

    /* For the `response` record, which every request that was logged as passing gets. */
    bool passed;
    uint64_t id, began_us, bytes[2];
    unsigned status;
    const char *error;

    /* The client's side. */
    struct list client_link;
    int32_t client_stream;
    void (*send_interim)(struct exchange *exchange, const struct message *interim);
    bool responded;  /* `response` is there */
    bool head_sent;  /* and the client has it */
    bool upgraded;   /* both bodies are now a WebSocket's bytes */
    const char *why; /* if the download has failed */

    /* The origin's side. */
    struct origin *origin;
    struct list origin_link;
    int32_t origin_stream;
    unsigned attempts, requeues, interims;
};

/* NULL for want of memory. The caller fills in `request`. */
MUST_USE struct exchange *
exchange_new(struct flow *flow, void (*send_interim)(struct exchange *, const struct message *));
void exchange_free(struct exchange *exchange);

/* For the client's side. `relaying` is for a client of the explicit proxy, who names any host. */
void exchange_begin(struct exchange *exchange, bool relaying);
/* The request, or later its body, is malformed. */
void exchange_reject(struct exchange *exchange, struct http_fault fault);
/* A body has moved: lets the origin's side have a look. */
void exchange_stir(struct exchange *exchange);
/* Under the policy as it now is, may it go on? If not, it has been made to fail. */
bool exchange_rejudge(struct exchange *exchange);

/* For the origin's side. All but the first may detach the exchange from it. */
void exchange_connected(struct exchange *exchange, const struct address *address,
                        enum parent_dial parent);
/* Takes `response`, interim or final. */
void exchange_respond(struct exchange *exchange, struct message *response);
MUST_USE bool exchange_spend(struct exchange *exchange, enum direction direction, size_t count);
void exchange_finish(struct exchange *exchange);
void exchange_refuse(struct exchange *exchange, struct verdict verdict, const char *detail);
void exchange_fail(struct exchange *exchange, const char *error, const char *detail);
/* May it be sent twice (RFC 9110 section 9.2.2)? */
bool exchange_is_idempotent(const struct exchange *exchange);
/* Sends it on another connection, if that can be done; fails it with these words if not. */
void exchange_retry(struct exchange *exchange, const char *detail);
