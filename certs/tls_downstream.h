/* TLS towards a sandbox: one context that stands in for any host. Touches no file. */
#pragma once

#include "certs/ca.h"

#include <openssl/ssl.h>

/* Owns `authority`, also when it fails. Cheap: the context is made for the first connection. */
MUST_USE struct tls_downstream *tls_downstream_new(struct ca *authority, struct error *error);
/* Connections that it made stay usable. */
void tls_downstream_free(struct tls_downstream *server);

/*
 * A connection in the accept state, with no BIO yet, that shows a certificate for `host`: a
 * canonical name, or an address without brackets. It agrees to h2, http/1.1 or no ALPN at all, and
 * fails the handshake of a client that offers only other protocols. A session resumes only for
 * the same host and `scope`, such as a sandbox's id. `now` is the wall clock. NULL on failure.
 *
 * Writes may be partial and their buffer may move; idle connections hold no buffers.
 */
MUST_USE SSL *tls_downstream_open(struct tls_downstream *server, struct text host,
                                  struct text scope, time_t now, struct error *error);
