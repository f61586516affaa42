/*
 * TLS towards a sandbox: the proxy's own key, and a cache of the leaves that the CA has signed for
 * that key. Holds no CA and opens no file. A host is a canonical name or an address without
 * brackets, and `now` is the wall clock.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "certs/leaf.h"

#include <openssl/ssl.h>

#define LEAVES_MAX 256 /* the least recently used is evicted */

/* Does not start OpenSSL. NULL on failure. */
MUST_USE struct tls_downstream *tls_downstream_new(struct error *error);
/* Its connections stay usable. */
void tls_downstream_free(struct tls_downstream *server);

/* The key to pass to ca_sign_leaf. The first call generates it. */
MUST_USE bool tls_downstream_public_key(struct tls_downstream *server, struct leaf_public_key *key,
                                        struct error *error);
/* NULL if `host` has no leaf, or one near its expiry. A leaf is borrowed until the next put. */
MUST_USE const struct leaf *tls_downstream_get_leaf(struct tls_downstream *server, struct text host,
                                                    time_t now);
/* Caches a chain from ca_sign_leaf, replacing any earlier leaf for `host`. NULL on failure. */
MUST_USE const struct leaf *tls_downstream_put_leaf(struct tls_downstream *server, struct text host,
                                                    struct text chain, time_t now,
                                                    struct error *error);

/*
 * A connection in the accept state, with no BIO yet, that presents `leaf`. It agrees to h2,
 * http/1.1 or no ALPN at all, and fails the handshake of a client that offers only other protocols.
 * A session resumes only for the same host and `server`. NULL on failure.
 *
 * Writes may be partial and their buffer may move; idle connections hold no buffers.
 */
MUST_USE SSL *tls_downstream_open(struct tls_downstream *server, const struct leaf *leaf,
                                  struct error *error);
/* A client that offers both gets HTTP/1 unless this is called first. False without memory. */
MUST_USE bool tls_downstream_prefer_http2(SSL *ssl);
