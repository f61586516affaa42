/* Parses the parts of resolv.conf(5) that Postern uses. No I/O. */
#pragma once

#include "base/address.h"

#define RESOLVERS_MAX 8

struct resolv_conf {
    struct endpoint servers[RESOLVERS_MAX];
    struct text zones[RESOLVERS_MAX]; /* what follows % in an address; points into the content */
    size_t server_count;
    unsigned timeout_ms, attempts;
    bool tcp_only;
};

/* Skips invalid lines. With no server it uses 127.0.0.1, as the C library does. */
struct resolv_conf resolv_conf_parse(struct text content);
