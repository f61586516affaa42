/* Connects to the first address that answers, starting them in turn (RFC 8305 section 5). */
#pragma once

#include "monitor/resolver.h"
#include "proxy/flow/conn.h"

#define RACE_ATTEMPTS_MAX 3 /* at once */

struct happy_eyeballs {
    struct task *owner;
    struct socket_count *sockets;
    struct address addresses[ANSWER_ADDRESSES_MAX];
    size_t count, started;
    uint16_t port;
    bool speaks_first;
    struct {
        struct conn conn;
        size_t index;
    } attempts[RACE_ATTEMPTS_MAX];
    struct deadline stagger;
    int error;     /* the most telling so far */
    size_t winner; /* an index into `addresses` */
};

/*
 * `race` is zeroed or ended. If the caller `speaks_first`, its first bytes also carry the ACK that
 * ends TCP's handshake, which saves a packet; a peer that should speak first would be kept waiting.
 */
void happy_eyeballs_start(struct happy_eyeballs *race, const struct answer *answer, uint16_t port,
                          bool speaks_first, struct task *owner, struct socket_count *sockets);
/* On PARSE_DONE the connection is in `won`. On PARSE_BAD every address has failed. */
MUST_USE enum parse_result happy_eyeballs_step(struct happy_eyeballs *race, struct conn *won);
/* Harmless on a zeroed race. */
void happy_eyeballs_end(struct happy_eyeballs *race);
