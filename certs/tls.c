#include "certs/tls.h"

#include <openssl/err.h>
#include <openssl/kdf.h>

#define SECURITY_LEVEL 2 /* 112 bits: no RSA under 2048 bits, and no SHA-1 signatures */
#define CIPHER_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

bool tls_chose_http2(const SSL *ssl)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(ssl, &name, &length);
    return text_equal((struct text){(const char *)name, length}, TEXT("h2"));
}

bool tls_chose_protocol(const SSL *ssl)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(ssl, &name, &length);
    return length > 0;
}

bool tls_peer_rejected_protocols(void)
{
    unsigned long code = ERR_peek_error();
    return ERR_GET_LIB(code) == ERR_LIB_SSL &&
           ERR_GET_REASON(code) == SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL;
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

/* From OpenSSL 3.2 these allocate, and return nothing; after a failure, SSL_set_bio crashes. */
bool tls_take_role(SSL *ssl, bool is_server)
{
    ERR_clear_error();
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
    return ERR_peek_error() == 0;
}

/* libssl's own state, and the kinds of algorithm that only TLS fetches. */
static bool set_up_tls(void)
{
    if (!OPENSSL_init_ssl(0, NULL))
        return false;
    EVP_MAC_free(EVP_MAC_fetch(NULL, "HMAC", NULL));
    EVP_KDF_free(EVP_KDF_fetch(NULL, "HKDF", NULL));
    EVP_KEYEXCH_free(EVP_KEYEXCH_fetch(NULL, "ECDH", NULL));
    EVP_ASYM_CIPHER_free(EVP_ASYM_CIPHER_fetch(NULL, "RSA", NULL));
    EVP_KEM_free(EVP_KEM_fetch(NULL, "RSA", NULL));
    return SSL_get_ex_data_X509_STORE_CTX_idx() >= 0;
}

SSL_CTX *tls_context_new(const SSL_METHOD *method, struct error *error)
{
    static bool is_set_up;
    openssl_begin(OPENSSL_USE_CRYPTO);
    if (!is_set_up)
        openssl_set_up(set_up_tls);
    is_set_up = true;
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, CIPHER_SUITES) || openssl_out_of_memory()) {
        openssl_error(error, "cannot set up TLS");
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    return context;
}
