/* `postern serve`. */
#pragma once

#include "supervisor/daemon/explicit.h"

struct daemon_settings {
    struct settings shared;
    const char *state;
    const char *cluster; /* the folder of the pods' policies, or NULL */
    struct endpoint listen[LISTEN_ADDRESSES_MAX];
    size_t listen_count;
    struct address_range clients[CLIENT_RANGES_MAX];
    size_t client_count;
    struct endpoint metrics; /* has no address if metrics are off */
    size_t workers;
    double drain_seconds;
};

/* Returns the exit status, having reported any failure. */
int daemon_main(const struct daemon_settings *settings);
