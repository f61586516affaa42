/* Turns request paths into rule patterns, guessing which parts are versions, hashes or ids. */
#pragma once

#include "base/buffer.h"
#include "base/hashmap.h"
#include "rules/eval.h"

#define PATTERN_DEPTH_MAX 16
#define PATTERN_LENGTH_MAX 512

/* Does this canonical name look like encoded data, as in a DNS tunnel? */
bool name_looks_encoded(struct text name);
/*
 * Appends a rule's path that matches `path`, and the same path with other versions, hashes and
 * ids. `partial` says that the path was cut short. Needs room for PATTERN_LENGTH_MAX bytes.
 */
void pattern_from_path(struct text path, bool partial, struct buffer *out);
/* Appends the pattern, with all segments after the first `depth` replaced by a wildcard. */
void pattern_shorten(struct text pattern, size_t depth, struct buffer *out);

#define PATTERN_SET_MAX 32

struct path_pattern {
    struct text pattern;
    uint32_t methods; /* a bit for each index of pattern_method */
    uint64_t requests;
    bool covered; /* by a preset */
};

/*
 * The patterns seen at one port of one host. Beyond PATTERN_SET_MAX, all are shortened to the
 * greatest depth at which they fit. The result does not depend on the order of the requests. A
 * zeroed struct is empty.
 */
struct pattern_set {
    struct hashmap by_pattern;
    size_t depths_dropped;
};

/* The name of a method that rules can have. NULL past the last. */
const char *pattern_method(size_t index);
/* The request's bit, or 0 if only a rule that names no method could allow it. */
uint32_t pattern_method_bit(const struct request_info *request);
bool pattern_methods_read_only(uint32_t methods);
/* Fails if out of memory. */
MUST_USE bool pattern_set_add(struct pattern_set *patterns, struct text pattern, uint32_t methods,
                              uint64_t requests);
/* Does another pattern of the set allow everything that this one does? */
bool pattern_set_has_wider(const struct pattern_set *patterns, const struct path_pattern *entry);
void pattern_set_free(struct pattern_set *patterns);
