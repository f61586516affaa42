#include "certs/tls.h"

#include "base/text.h"

#include <openssl/err.h>

#define SECURITY_LEVEL 2 /* 112 bits: no RSA under 2048 bits, and no SHA-1 signatures */
#define CIPHER_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

bool tls_chose_http2(const SSL *ssl)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(ssl, &name, &length);
    return text_equal((struct text){(const char *)name, length}, TEXT("h2"));
}

bool tls_peer_rejected_certificate(void)
{
    unsigned long code = ERR_peek_error();
    if (ERR_GET_LIB(code) != ERR_LIB_SSL)
        return false;
    switch (ERR_GET_REASON(code)) {
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        return true;
    default:
        return false;
    }
}

const char *tls_failure(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "no reason was given";
}

bool tls_error(struct error *error, const char *what)
{
    return error_set(error, "%s: %s", what, tls_failure());
}

bool tls_start(struct error *error)
{
    return OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) ||
           error_set(error, "cannot start OpenSSL");
}

/* From OpenSSL 3.2 these allocate, and return nothing; after a failure, SSL_set_bio crashes. */
bool tls_take_role(SSL *ssl, bool is_server)
{
    ERR_clear_error();
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
    return ERR_peek_error() == 0;
}

SSL_CTX *tls_context_new(const SSL_METHOD *method, struct error *error)
{
    if (!tls_start(error))
        return NULL;
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, CIPHER_SUITES)) {
        tls_error(error, "cannot set up TLS");
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    return context;
}
