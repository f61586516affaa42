/* What both sides of an inspected connection share. */
#pragma once

#include "base/error.h"

#include <openssl/ssl.h>

/* After the handshake: did ALPN choose h2? */
bool tls_chose_http2(const SSL *ssl);
/* After a failed call, before OpenSSL's errors are cleared: did the peer refuse our certificate? */
bool tls_peer_rejected_certificate(void);
/* OpenSSL's reason for the last failure, as a constant. Clears its errors. */
const char *tls_failure(void);

/* The rest is for this folder. Starts OpenSSL without reading openssl.cnf; harmless to repeat. */
MUST_USE bool tls_start(struct error *error);
/* Sets "`what`: OpenSSL's reason" and returns false. */
bool tls_error(struct error *error, const char *what);
/* Makes it a server or a client. False leaves it fit only for SSL_free. */
MUST_USE bool tls_take_role(SSL *ssl, bool is_server);
/* A context with the versions, ciphers and modes that both sides use, or NULL. */
MUST_USE SSL_CTX *tls_context_new(const SSL_METHOD *method, struct error *error);
