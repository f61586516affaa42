/*
 * Resolves a name for a sandbox. A query can carry data out, so none is sent until the policy has
 * allowed the name and the log holds a record of it.
 */
#pragma once

#include "proxy/sandbox/sandbox.h"

/* What is asked about a name: its addresses, its TXT records, or a service's SRV records. */
enum lookup_kind {
    LOOKUP_ADDRESSES,
    LOOKUP_TXT,
    LOOKUP_SRV_FIRST, /* plus an index into a fixed list of services */
};

/* Start it zeroed, but for `kind`. */
struct lookup {
    unsigned kind;
    struct dns_cache_request request;
    uint64_t mark;
    enum {
        LOOKUP_NEW,
        LOOKUP_LOGGING,
        LOOKUP_ASKING,
    } phase;
    bool logged;    /* set by a caller that has just written the dns record itself */
    bool by_parent; /* set if the parent will resolve it: the answer is then found, and empty */
};

/* The kind for a query's type and prefix, such as "_mongodb._tcp."; LOOKUP_ADDRESSES if none. */
unsigned lookup_kind_of(uint16_t type, struct text prefix);
/*
 * NULL until there is an answer; `owner` is scheduled when it is worth calling again. TXT and SRV
 * records that are found, perhaps none, are in request.records until lookup_cancel.
 */
MUST_USE const struct answer *lookup_step(struct lookup *lookup, struct sandbox *sandbox,
                                          const struct host *name, struct task *owner);
/* The first address of each family; version 0 if there is none. */
struct own_loopback {
    struct address v4, v6;
};

/*
 * True if the name means the sandbox itself: on the host it has only loopback addresses, and the
 * policy opens none of them. Sends nothing.
 */
MUST_USE bool lookup_own_loopback(const struct sandbox *sandbox, const struct host *name,
                                  struct own_loopback *loopback);
void lookup_cancel(struct lookup *lookup);
/* Says why `answer` has no address for the name, and what may help. */
void lookup_describe_failure(const struct sandbox *sandbox, const struct host *name,
                             const struct answer *answer, struct error *words);
