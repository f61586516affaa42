/*
 * Gate 1: resolves a name for a sandbox. A query can carry data out, so none is sent until the
 * policy has allowed the name and the log has a record of it.
 */
#pragma once

#include "monitor/sandbox.h"

/* Answers a proxy's REQUEST_LOOKUP. */
void lookup_serve(struct monitor_sandbox *sandbox, uint32_t id,
                  const struct lookup_request *request);

/* A look-up within a call. Start it zeroed. */
struct lookup {
    struct dns_cache_request request;
    enum {
        LOOKUP_NEW,
        LOOKUP_LOGGING,
        LOOKUP_ASKING,
    } state;
    bool is_approved; /* it is for a connection that a person has approved */
    bool by_parent;   /* the parent proxy resolves the name: the result is found, and empty */
};

/* For a dial. NULL until there is a result; the call's task is then scheduled. */
MUST_USE const struct dns_result *lookup_step(struct lookup *lookup, struct proxy_call *call,
                                              const struct host *name);
/* Leaves it zeroed. */
void lookup_cancel(struct lookup *lookup);
/* Says why `result` has no address for the name and what may help. Returns the log's code. */
const char *lookup_describe_failure(const struct monitor_sandbox *sandbox, const struct host *name,
                                    const struct dns_result *result, struct error *detail);
