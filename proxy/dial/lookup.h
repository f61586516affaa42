/*
 * Resolves a name for a sandbox. A query can carry data out, so none is sent until the policy has
 * allowed the name and the log holds a record of it.
 */
#pragma once

#include "proxy/sandbox/sandbox.h"

/* Start it zeroed. */
struct lookup {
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

/* NULL until there is an answer; `owner` is scheduled when it is worth calling again. */
MUST_USE const struct answer *lookup_step(struct lookup *lookup, struct sandbox *sandbox,
                                          const struct host *name, struct task *owner);
void lookup_cancel(struct lookup *lookup);
/* Says why `answer` has no address for the name, and what may help. */
void lookup_describe_failure(const struct sandbox *sandbox, const struct host *name,
                             const struct answer *answer, struct error *words);
