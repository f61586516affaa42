/* A worker's CA and roots. Neither is read, and OpenSSL is not started, until a flow needs them. */
#pragma once

#include "certs/tls_downstream.h"
#include "certs/tls_upstream.h"

struct worker_trust {
    int roots_fd, authority_fd; /* blobs not yet read, or -1 */
    struct tls_upstream *client;
    struct tls_downstream *server;
};

#define WORKER_TRUST_NONE ((struct worker_trust){.roots_fd = -1, .authority_fd = -1})

/* Owns both blobs. `authority_fd` may be -1. */
void worker_trust_set(struct worker_trust *trust, int roots_fd, int authority_fd);
void worker_trust_free(struct worker_trust *trust);
/* Both return NULL on failure. */
MUST_USE struct tls_upstream *worker_trust_client(struct worker_trust *trust, struct error *error);
MUST_USE struct tls_downstream *worker_trust_server(struct worker_trust *trust,
                                                    struct error *error);
