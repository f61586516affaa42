/* How a sandbox's /15 is laid out: the veth pair in the first half, fake IPs in the second. */
#pragma once

#include "base/address.h"

#define ADDRESS_PLAN_DEFAULT "198.18.0.0/15"
#define GATEWAY_DNS_PORT 53
#define GATEWAY_PROXY_PORT 3128
/*
 * The one search domain in a sandbox's resolv.conf; no name under it exists. With none, glibc
 * searches the domain of the host's name, and with "search ." it sends each failed query twice.
 */
#define GATEWAY_SEARCH_DOMAIN "no-search.invalid"

struct subnet {
    struct address_range whole;
    struct address gateway; /* .0.1 */
    struct address sandbox; /* .0.2 */
    struct address_range stand_ins;
};

/* Fails unless `text` is an IPv4 /15. */
MUST_USE bool subnet_parse(struct text text, struct subnet *plan);
