/* Address ranges in the form that an nftables set needs: sorted, with none touching another. */
#pragma once

#include "base/address.h"

/* What one netlink message has room for. */
#define INTERVALS_MAX 1000

struct interval {
    struct address first, last;
};

struct intervals {
    struct interval *items;
    size_t count;
};

/*
 * Merges those of `ranges` that have that IP version. Past INTERVALS_MAX, the last interval
 * stretches over all the rest, gaps included. Fails only for want of memory.
 */
MUST_USE bool intervals_make(struct intervals *intervals, uint8_t version,
                             const struct address_range *ranges, size_t count);
void intervals_free(struct intervals *intervals);
bool intervals_equal(const struct intervals *a, const struct intervals *b);
/* The first address after it. False if it reaches the very last address. */
MUST_USE bool interval_end(const struct interval *interval, struct address *end);
