/* Guesses, from their shape alone, which parts of names and paths are data rather than words. */
#pragma once

#include "base/buffer.h"
#include "base/hashmap.h"
#include "rules/eval.h"

#define PATTERN_DEPTH_MAX 16
#define PATTERN_LENGTH_MAX 512

/* Might this canonical name be carrying data out, as a DNS tunnel's names do? */
bool name_looks_encoded(struct text name);
/*
 * Appends a rule's path that matches `path`, and the same path with other versions, hashes and
 * ids. `partial` says that the path was cut short. Needs room for PATTERN_LENGTH_MAX bytes.
 */
void pattern_from_path(struct text path, bool partial, struct buffer *out);
/* Appends the pattern, with whatever lies below its first `depth` segments made a wildcard. */
void pattern_shorten(struct text pattern, size_t depth, struct buffer *out);

/*
 * The methods and path patterns seen at one port of one host, in bounded memory: when there are
 * too many, all are cut to the greatest depth at which they are few enough. The result does not
 * depend on the order of the requests.
 */

#define PATTERN_SET_MAX 32

struct path_pattern {
    struct text pattern;
    uint32_t methods; /* a bit for each index of pattern_method */
    uint64_t requests;
    bool covered; /* by a preset */
};

/* Zeroed, it is empty. */
struct pattern_set {
    struct hashmap by_pattern;
    size_t depths_dropped;
};

/* NULL past the last. */
const char *pattern_method(size_t index);
/* The request's bit, or 0 if only a rule that names no method could allow it. */
uint32_t pattern_method_bit(const struct request_info *request);
bool pattern_methods_read_only(uint32_t methods);
/* Fails for want of memory. */
MUST_USE bool pattern_set_add(struct pattern_set *patterns, struct text pattern, uint32_t methods,
                              uint64_t requests);
/* Does a wider one of the routes allow all that this one does? */
bool pattern_set_has_wider(const struct pattern_set *patterns, const struct path_pattern *entry);
void pattern_set_free(struct pattern_set *patterns);
