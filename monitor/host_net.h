/* The host's side of the network, as the supervisor last described it. */
#pragma once

#include "base/error.h"
#include "base/hashmap.h"
#include "monitor/resolver.h"
#include "rules/host.h"

#include <jansson.h>

enum parent_dial {
    PARENT_NONE,
    PARENT_ADDRESS,
    PARENT_NAME,
    PARENT_UNRESOLVED,
};

struct parent {
    enum parent_dial dial;
    struct host host;
    uint16_t port;
    char *authorization; /* a whole header line, or NULL */
    struct host_list *exceptions;
};

/* Zeroed but for `loop`, it resolves nothing. */
struct network {
    struct ev_loop *loop;
    uint64_t generation; /* answers from an earlier one are stale */
    struct resolver *resolver;
    struct hosts *hosts;
    struct address *own_addresses;
    struct hashmap own;
    struct endpoint *listeners;
    size_t listener_count;
    struct parent parent;
};

/* From the messages of those names. */
MUST_USE bool network_update(struct network *network, const json_t *body, const int blobs[2],
                             struct error *error);
MUST_USE bool network_set_parent(struct network *network, const json_t *body, struct error *error);
void network_free(struct network *network);

/* A name's addresses without DNS: from the hosts file, or 127.0.0.1 for a `localhost` name. */
size_t network_find_local(const struct network *network, const struct host *name,
                          const struct address **addresses);
bool network_is_own(const struct network *network, const struct address *address);
/* Would dialling this reach Postern itself? */
bool network_is_listener(const struct network *network, const struct endpoint *endpoint);
/*
 * How the parent proxy is used for this host. `address`, which may be NULL, is
 * one of the host's.
 */
enum parent_dial network_parent_for(const struct network *network, const struct host *host,
                                    uint16_t port, const struct address *address);
/* The same for a whole answer. If some of its addresses need no parent, only those are kept. */
enum parent_dial network_route(const struct network *network, const struct host *host,
                               uint16_t port, struct answer *answer);
const char *parent_dial_name(enum parent_dial dial); /* NULL for PARENT_NONE */
