#include "rules/addr_class.h"

/* clang-format off */
#define V4(prefix, ...) {{4, {__VA_ARGS__}}, prefix}
#define V6(prefix, ...) {{6, {__VA_ARGS__}}, prefix}
/* clang-format on */

static const struct address_range metadata[] = {
    V4(32, 100, 96, 0, 96),                                     /* Volcengine */
    V4(32, 100, 100, 100, 200),                                 /* Alibaba */
    V4(32, 168, 63, 129, 16),                                   /* Azure's wire server */
    V4(16, 169, 254),                                           /* link-local: most clouds */
    V4(32, 192, 0, 0, 192),                                     /* Oracle */
    V6(128, 0xfd, 0x00, 0x00, 0x42, [15] = 0x42),               /* Scaleway */
    V6(128, 0xfd, 0x00, 0x00, 0xc1, [12] = 169, 254, 169, 254), /* Oracle */
    V6(128, 0xfd, 0x00, 0x01, 0x00, [12] = 0x01, 0, 0x02, 0),   /* Alibaba */
    V6(32, 0xfd, 0x00, 0x0e, 0xc2),                             /* AWS */
    V6(128, 0xfd, 0x00, 169, 254, 169, 254, [15] = 1),          /* Akamai */
    V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54),         /* Google */
    V6(128, 0xfe, 0x80, [12] = 169, 254, 169, 254),             /* OpenStack, Akamai */
};

/* IANA's special-purpose blocks (RFC 6890) that are not globally reachable, and multicast. */
static const struct address_range internal[] = {
    V4(8, 0),
    V4(8, 10),
    V4(10, 100, 64),
    V4(8, 127),
    V4(16, 169, 254),
    V4(12, 172, 16),
    V4(24, 192, 0, 0),
    V4(24, 192, 0, 2),
    V4(24, 192, 88, 99),
    V4(16, 192, 168),
    V4(15, 198, 18),
    V4(24, 198, 51, 100),
    V4(24, 203, 0, 113),
    V4(3, 224),
    V6(16, 0),                         /* unspecified, loopback, IPv4-compatible and mapped */
    V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), /* local-use NAT64 */
    V6(8, 0x01),                       /* discard-only and dummy prefixes */
    V6(23, 0x20, 0x01),                /* protocol assignments, Teredo among them */
    V6(32, 0x20, 0x01, 0x0d, 0xb8),    /* documentation */
    V6(20, 0x3f, 0xff),                /* documentation */
    V6(16, 0x5f),                      /* segment routing */
    V6(6, 0xfc),                       /* unique local, link-local, site-local and multicast */
};

/*
 * The parts of those blocks that IANA marks globally reachable. It marks five single addresses too,
 * in 192.0.0.0/24 and 2001:1::/32, but they lead to the nearest PCP, TURN or DNS-SD server, which
 * is usually the local router, and so they stay internal.
 */
static const struct address_range reachable[] = {
    V6(32, 0x20, 0x01, 0, 3),             /* AMT */
    V6(48, 0x20, 0x01, 0, 4, 0x01, 0x12), /* AS112 */
    V6(27, 0x20, 0x01, 0, 0x20),          /* ORCHIDv2 and drone identifiers */
};

static const struct address_range local_nat64 = V6(48, 0, 0x64, 0xff, 0x9b, 0, 1);

static const struct {
    struct address_range range;
    size_t offset; /* of the IPv4 address */
} wrappers[] = {
    {V6(96, [10] = 0xff, [11] = 0xff), 12},  /* mapped, RFC 4291 */
    {V6(96, 0, 0x64, 0xff, 0x9b), 12},       /* NAT64, RFC 6052 */
    {V6(96, 0, 0x64, 0xff, 0x9b, 0, 1), 12}, /* local-use NAT64 as usually deployed, RFC 8215 */
    {V6(16, 0x20, 0x02), 2},                 /* 6to4, RFC 3056 */
};

struct range_list ranges_metadata(void)
{
    return (struct range_list){metadata, ARRAY_LENGTH(metadata)};
}

struct range_list ranges_internal(void)
{
    return (struct range_list){internal, ARRAY_LENGTH(internal)};
}

struct range_list ranges_reachable(void)
{
    return (struct range_list){reachable, ARRAY_LENGTH(reachable)};
}

static bool list_overlaps(struct range_list list, const struct address_range *range)
{
    for (size_t i = 0; i < list.count; i++) {
        if (range_contains(&list.ranges[i], &range->first) ||
            range_contains(range, &list.ranges[i].first))
            return true;
    }
    return false;
}

static bool list_covers(struct range_list list, const struct address_range *range)
{
    for (size_t i = 0; i < list.count; i++) {
        const struct address_range *entry = &list.ranges[i];
        if (entry->first.version == range->first.version && entry->prefix <= range->prefix &&
            range_contains(entry, &range->first))
            return true;
    }
    return false;
}

struct address_range range_unwrap(const struct address_range *range)
{
    for (size_t i = 0; range->first.version == 6 && i < ARRAY_LENGTH(wrappers); i++) {
        size_t offset = wrappers[i].offset;
        if (range->prefix > offset * 8 && range_contains(&wrappers[i].range, &range->first)) {
            struct address inner = address_from_bytes(AF_INET, range->first.bytes + offset);
            return range_around(&inner, (unsigned)size_min(range->prefix - offset * 8, 32));
        }
    }
    return *range;
}

static struct address_range range_of(const struct address *address)
{
    return (struct address_range){*address, (uint8_t)(address_size(address) * 8)};
}

struct address address_unwrap(const struct address *address)
{
    struct address_range range = range_of(address);
    return range_unwrap(&range).first;
}

enum address_class range_classify(const struct address_range *range)
{
    struct address_range inner = range_unwrap(range);
    if (list_covers(ranges_metadata(), &inner))
        return ADDRESS_METADATA;
    /* In the local-use prefix the IPv4 address may lie elsewhere, so none makes it public. */
    bool is_internal =
        (list_covers(ranges_internal(), &inner) && !list_overlaps(ranges_reachable(), &inner)) ||
        (range->prefix >= local_nat64.prefix && range_contains(&local_nat64, &range->first));
    return is_internal ? ADDRESS_INTERNAL : ADDRESS_PUBLIC;
}

enum address_class address_classify(const struct address *address)
{
    struct address_range range = range_of(address);
    return range_classify(&range);
}
