/* Which addresses are public, which internal, and which belong to a cloud's metadata service. */
#pragma once

#include "base/address.h"

enum address_class {
    ADDRESS_METADATA, /* can never be opened */
    ADDRESS_INTERNAL,
    ADDRESS_PUBLIC,
};

struct range_list {
    const struct address_range *ranges;
    size_t count;
};

/*
 * IPv4 and IPv6 together. Within one list no ranges overlap, but metadata lies partly within
 * internal. Neither holds the IPv6 spellings of IPv4 addresses, except that internal has the
 * mapped range, which is never valid on the wire.
 */
struct range_list ranges_metadata(void);
struct range_list ranges_internal(void);
/* Public ranges that lie inside those of ranges_internal. */
struct range_list ranges_reachable(void);

/* The IPv4 address inside a mapped, NAT64 or 6to4 address; any other address as it is. */
struct address address_unwrap(const struct address *address);
/* Judges the unwrapped address. Knows nothing of this machine's own addresses. */
enum address_class address_classify(const struct address *address);
/* The same two for a range, which is metadata or internal only if all of it is. */
struct address_range range_unwrap(const struct address_range *range);
enum address_class range_classify(const struct address_range *range);
