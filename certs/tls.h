/* What both sides of an inspected connection share. */
#pragma once

#include "certs/openssl.h"

#include <openssl/ssl.h>

/* After the handshake: did ALPN choose h2? */
bool tls_chose_http2(const SSL *ssl);
/* After the handshake: did ALPN choose anything? */
bool tls_chose_protocol(const SSL *ssl);
/* After a failed call, before OpenSSL's errors are cleared: did the peer refuse our ALPN offer? */
bool tls_peer_rejected_protocols(void);
/* After a failed call, before OpenSSL's errors are cleared: did the peer refuse our certificate? */
bool tls_peer_rejected_certificate(void);

/* The rest is for certs/. */

/* Makes `ssl` a server or a client. After a failure it can only be freed. */
MUST_USE bool tls_take_role(SSL *ssl, bool is_server);
/* A context with the versions, ciphers and modes that both sides use, or NULL. */
MUST_USE SSL_CTX *tls_context_new(const SSL_METHOD *method, struct error *error);
