/* Connects to the first address that answers, starting them in turn (RFC 8305 section 5). */
#pragma once

#include "base/cursor.h"
#include "monitor/resolver.h"
#include "monitor/socket_watch.h"

#define ATTEMPTS_MAX 3 /* at once */

struct happy_eyeballs {
    struct task *owner;
    struct socket_watcher *watcher;
    struct address addresses[ANSWER_ADDRESSES_MAX];
    size_t count, started;
    uint16_t port;
    bool speaks_first;
    struct connect_attempt {
        struct socket_watch watch; /* active while the handshake is under way */
        int fd;
        bool open;
        size_t index;
    } attempts[ATTEMPTS_MAX];
    struct deadline stagger;
    int error;     /* the most informative so far */
    size_t winner; /* an index into `addresses` */
};

/*
 * `race` is zeroed or ended. If the caller `speaks_first`, its first bytes also carry the ACK that
 * ends TCP's handshake, which saves a packet; a peer that should speak first would be kept waiting.
 */
void happy_eyeballs_start(struct happy_eyeballs *race, const struct dns_result *result,
                          uint16_t port, bool speaks_first, struct socket_watcher *watcher,
                          struct task *owner);
/* On PARSE_DONE, *fd is the connection, prepared for a proxy. On PARSE_BAD every address failed. */
MUST_USE enum parse_result happy_eyeballs_step(struct happy_eyeballs *race, int *fd);
/* Harmless on a zeroed race. */
void happy_eyeballs_end(struct happy_eyeballs *race);
