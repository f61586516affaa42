/* One attempt taken through all the gates in the order that a worker does, with no network. */
#pragma once

#include "rules/suggest.h"

struct simulation {
    struct refusal outcome; /* its pointers are those that were passed in */
    const char *gate;       /* where it was decided: name, connection, request or address */
    bool inspected;
};

/* `request` is NULL for any bytes. `address` is what the name resolves to, or NULL if unknown. */
struct simulation policy_simulate(const struct policy *policy, const struct destination *to,
                                  const struct request_info *request,
                                  const struct address *address);
