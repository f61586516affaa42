/*
 * A sorted set of rules in an image, indexed so that a search does not visit the rules for other
 * hosts or paths.
 *
 * A hash table leads from a name's suffix, or from an address range, to a chain of buckets. A
 * bucket is a rule with no path, or the first of all the path rules that share a host, ports,
 * protocol and API. That rule has a second table, which files each of those path rules under one
 * key: the pattern's fixed prefix or a later literal segment, whichever fewer rules share.
 */
#pragma once

#include "rules/budget.h"
#include "rules/rule.h"

struct rule_set {
    uint32_t count;
    bool has_wildcards;
    uint8_t prefixes[2][17]; /* a bit for each prefix length in use, of IPv4 and of IPv6 */
    image_ref hosts;
    image_ref rules[]; /* in rule_order, with no repeats */
};

/* Copies the rule to the image, and its offset to `staged`. NULL for want of memory. */
MUST_USE struct rule *rule_set_stage(struct buffer *image, struct buffer *staged,
                                     const struct rule *rule);
/* Appends the set of the staged rules to the image, and returns its offset. Check `image->failed`.
 */
uint32_t rule_set_compile(struct buffer *image, struct buffer *staged);

static inline const struct rule *rule_set_at(const struct rule_set *set, size_t index)
{
    return image_follow(&set->rules[index]);
}

/* By host first. Zero only for equal rules. Policies' hashes depend on this order. */
int rule_order(const struct rule *a, const struct rule *b);

/* A walk over the buckets that cover a host: set by set, the longest suffix first. Copy it freely.
 */
struct host_search {
    const struct rule_set *const *sets;
    size_t set_count;
    const struct host *host;
    struct budget *budget;
    /* For deny rules: `*` covers addresses too, and IPv6 ranges cover IPv4 wrapped in IPv6. */
    bool broad;
    bool internal_only; /* skips ranges that are not wholly internal */
    /* The position; zero at first. */
    size_t set, step;
    const struct rule *next;
};

/* NULL at the end, or when the budget is exhausted. */
const struct rule *host_search_next(struct host_search *search);

/* A walk over the rules of a bucket with paths that might match a folded path. Some may repeat. */
struct path_search {
    const struct rule *bucket;
    struct text folded;
    struct budget *budget;
    /* The position; zero at first. */
    size_t prefix_end, segment_start;
    const struct rule *next;
};

/* NULL at the end, or when the budget is exhausted. */
const struct rule *path_search_next(struct path_search *search);

/* A walk over all the rules of a bucket. */
struct bucket_walk {
    const struct rule *bucket;
    struct budget *budget;
    /* The position; zero at first. */
    size_t slot;
    const struct rule *next;
};

/* NULL at the end, or when the budget is exhausted. */
const struct rule *bucket_walk_next(struct bucket_walk *walk);
