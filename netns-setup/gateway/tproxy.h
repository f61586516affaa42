/* The transparent sockets that the ruleset leads to. They accept packets for any address. */
#pragma once

#include "base/error.h"

struct listeners {
    int tcp; /* both IP versions */
    int dns4;
    int dns6; /* -1 on a kernel without IPv6 */
};

#define LISTENERS_NONE ((struct listeners){-1, -1, -1})

/* In the current namespace, which needs CAP_NET_ADMIN. Close them also on failure. */
MUST_USE bool tproxy_open(struct listeners *listeners, struct error *error);
void tproxy_close(struct listeners *listeners);
