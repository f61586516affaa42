#include "audit/learn/path_patterns.h"

#include "audit/humanize.h"
#include "audit/learn/heuristics.h"
#include "audit/tally.h"

#include <stdlib.h>

#define READ_METHODS 3U /* the first two */

static const char *const method_names[] = {
    "GET",      "HEAD",      "OPTIONS", "POST",  "PUT",  "PATCH", "DELETE", "WEBSOCKET",
    "PROPFIND", "PROPPATCH", "REPORT",  "MKCOL", "COPY", "MOVE",  "LOCK",   "UNLOCK",
};

const char *route_method(size_t index)
{
    return index < ARRAY_LENGTH(method_names) ? method_names[index] : NULL;
}

bool route_methods_read_only(uint32_t methods)
{
    return (methods & ~READ_METHODS) == 0;
}

uint32_t route_method_bit(const struct request_info *request)
{
    bool upgrade = request->websocket;
    if (request->overrides_method || text_equal(request->method, TEXT("WEBSOCKET")) ||
        (upgrade && (request->has_body || !text_equal(request->method, TEXT("GET")))))
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(method_names); i++)
        if (text_equal(upgrade ? TEXT("WEBSOCKET") : request->method, text_of(method_names[i])))
            return request->has_body && route_methods_read_only(1U << i) ? 0 : 1U << i;
    return 0;
}

static bool routes_put(struct routes *routes, struct text pattern, uint32_t methods,
                       uint64_t requests)
{
    CLEANUP(buffer_free) struct buffer shortened = BUFFER(PATTERN_LENGTH_MAX);
    pattern_shorten(pattern, PATTERN_DEPTH_MAX - routes->depths_dropped, &shortened);
    if (shortened.failed)
        return false;
    struct route *route = keyed_get(&routes->by_pattern, buffer_text(&shortened), sizeof *route);
    if (!route)
        return false;
    route->methods |= methods;
    amount_add(&route->requests, requests);
    return true;
}

bool routes_add(struct routes *routes, struct text pattern, uint32_t methods, uint64_t requests)
{
    bool done = routes_put(routes, pattern, methods, requests);
    while (done && routes->by_pattern.count > ROUTES_MAX) {
        struct routes deeper = *routes;
        *routes = (struct routes){.depths_dropped = deeper.depths_dropped + 1};
        size_t position = 0;
        for (const struct route *old; done && (old = hashmap_next(&deeper.by_pattern, &position));)
            done = routes_put(routes, old->pattern, old->methods, old->requests);
        routes_free(&deeper);
    }
    return done;
}

bool routes_absorb(const struct routes *routes, const struct route *route)
{
    size_t position = 0;
    for (const struct route *wide; (wide = hashmap_next(&routes->by_pattern, &position));)
        if (wide != route && (route->methods & ~wide->methods) == 0 &&
            text_ends(wide->pattern, TEXT("/**")) &&
            text_starts(route->pattern, text_head(wide->pattern, wide->pattern.length - 2)))
            return true;
    return false;
}

void routes_free(struct routes *routes)
{
    hashmap_free(&routes->by_pattern, free);
}
