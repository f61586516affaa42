/* TLS towards an origin, always verified. Opens no file. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <openssl/ssl.h>

#define TLS_SESSIONS_MAX 64 /* origins in one cache; the least recently used is evicted */

enum tls_offer {
    TLS_OFFER_HTTP1,
    TLS_OFFER_HTTP2,
    TLS_OFFER_BOTH,
};

/*
 * `roots` is from trust_gather_roots. It is borrowed, so that processes can share one mapping, and
 * a root is parsed only when a chain first names it. The result must outlive its handshakes.
 */
MUST_USE struct tls_upstream *tls_upstream_new(struct text roots, struct error *error);
void tls_upstream_free(struct tls_upstream *client);

/*
 * Sessions to resume; give each sandbox its own. It may be freed before its connections are.
 * Sessions that another client verified, with other roots, are not resumed.
 */
MUST_USE struct tls_sessions *tls_sessions_new(void);
void tls_sessions_free(struct tls_sessions *sessions);

/*
 * A connection in the connect state, with no BIO yet, whose handshake fails unless the origin
 * proves to be `host`: a canonical name, or an address without brackets. `sessions` may be NULL.
 * NULL on failure. Writes behave as for tls_downstream_open.
 */
MUST_USE SSL *tls_upstream_open(struct tls_upstream *client, struct text host, uint16_t port,
                                enum tls_offer offer, struct tls_sessions *sessions,
                                struct error *error);
/* After a failed handshake: why the certificate was refused, as a constant; NULL if it was not. */
const char *tls_upstream_verify_failure(const SSL *ssl);
