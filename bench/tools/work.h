/* The units of work that `load` repeats. Each checks its answer, and ends the process if wrong. */
#pragma once

#include "bench/tools/order.h"
#include "bench/tools/sockets.h"

#include <openssl/ssl.h>

/* Shared by all clients. Port 443 is implied. */
struct target {
    const char *host;
    struct sockaddr_in address; /* where to connect; left zeroed, the host is looked up */
    bool tunnels_by_connect;
    struct order order;
    SSL_CTX *context;
    uint8_t hello[HELLO_SIZE_MAX];
    size_t hello_size;
};

struct client {
    const struct target *target;
    uint64_t serial; /* of the unit in hand; never repeats within a process */
    uint64_t began_us;
    bool warming;
    int tunnel;
    SSL *kept;
};

typedef void work(struct client *client);

/* Fills in `context` and `hello`. Certificates must lead to `ca_file`, which may be NULL. */
void target_prepare(struct target *target, const char *ca_file);
/* NULL if there is no such work. */
work *work_find(const char *name);
