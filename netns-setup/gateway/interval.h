/* Ranges of addresses or ports, in the form that an nftables interval set needs. */
#pragma once

#include "rules/policy.h"

/* What one netlink message has room for. */
#define INTERVALS_MAX 1000

/* An address or a port, in network byte job. Unused bytes are zero. */
struct set_key {
    uint8_t size; /* 2, 4 or 16 */
    uint8_t bytes[16];
};

/*
 * Ascending keys. Each even one starts an interval, and the odd one after it is the first key past
 * that interval. If the count is odd, the last interval reaches the highest key.
 */
struct intervals {
    struct set_key *bounds;
    size_t count;
};

/*
 * These sort and merge the ranges; of addresses, only those of that IP version. Past INTERVALS_MAX
 * the last interval covers all the rest, gaps included. They fail only for want of memory.
 */
MUST_USE bool intervals_of_addresses(struct intervals *intervals, uint8_t version,
                                     const struct address_range *ranges, size_t count);
MUST_USE bool intervals_of_ports(struct intervals *intervals, const struct port_range *ranges,
                                 size_t count);
/* Takes out a range that lies inside one interval, and touches neither of its ends. */
MUST_USE bool intervals_remove(struct intervals *intervals, const struct address_range *range);
void intervals_free(struct intervals *intervals);
bool intervals_equal(const struct intervals *a, const struct intervals *b);
