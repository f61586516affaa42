/* A worker's CA and roots. Neither is read, and OpenSSL is not started, until a flow needs them. */
#pragma once

#include "certs/ca.h"
#include "certs/tls_downstream.h"
#include "certs/tls_upstream.h"

struct worker_trust {
    int roots_fd, ca_fd; /* blobs not yet read, or -1 */
    struct text roots;   /* mapped */
    struct ca *ca;
    struct tls_upstream *client;
    struct tls_downstream *server;
};

#define WORKER_TRUST_NONE ((struct worker_trust){.roots_fd = -1, .ca_fd = -1})

/* Owns both blobs. `ca_fd` may be -1. Must precede the first connection. */
void worker_trust_set(struct worker_trust *trust, int roots_fd, int ca_fd);
void worker_trust_free(struct worker_trust *trust);
/* NULL on failure. */
MUST_USE struct tls_upstream *worker_trust_client(struct worker_trust *trust, struct error *error);
/* As tls_downstream_open, after getting a leaf for `host` from the cache or the CA. */
MUST_USE SSL *worker_trust_accept(struct worker_trust *trust, struct text host, struct text scope,
                                  struct error *error);
