/* --listen: the explicit proxy, which is one sandbox whatever the number of its clients. */
#pragma once

#include "supervisor/daemon/attachment.h"

#define LISTEN_ADDRESSES_MAX 16
#define CLIENT_RANGES_MAX 1024

struct explicit_proxy {
    int listeners[LISTEN_ADDRESSES_MAX];
    size_t count;
    struct text clients; /* an array of struct address_range */
};

/*
 * Takes the listeners, and holds `job` until they are served. `all` is NULL if the daemon has no
 * state folder; then no state is saved, and no files are written for clients.
 */
MUST_USE bool explicit_start(struct explicit_proxy *proxy, struct supervisor *supervisor,
                             struct attachments *all, struct waitgroup *job, struct error *error);
