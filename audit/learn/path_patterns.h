/*
 * The methods and path patterns seen at one port of one host, in bounded memory: when there are
 * too many, all are cut to the greatest depth at which they are few enough. The result does not
 * depend on the order of the requests.
 */
#pragma once

#include "base/buffer.h"
#include "base/hashmap.h"
#include "rules/eval.h"

#define ROUTES_MAX 32

struct route {
    struct text pattern;
    uint32_t methods; /* a bit for each index of route_method */
    uint64_t requests;
    bool covered; /* by a preset */
};

/* Zeroed, it is empty. */
struct routes {
    struct hashmap by_pattern;
    size_t depths_dropped;
};

/* NULL past the last. */
const char *route_method(size_t index);
/* The request's bit, or 0 if only a rule that names no method could allow it. */
uint32_t route_method_bit(const struct request_info *request);
bool route_methods_read_only(uint32_t methods);
/* Fails for want of memory. */
MUST_USE bool routes_add(struct routes *routes, struct text pattern, uint32_t methods,
                         uint64_t requests);
/* Does a wider one of the routes allow all that this one does? */
bool routes_absorb(const struct routes *routes, const struct route *route);
void routes_free(struct routes *routes);
