#include "certs/tls.h"

#include <openssl/core_names.h>
#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <unistd.h>

#define SECURITY_LEVEL 2 /* 112 bits: no RSA under 2048 bits, and no SHA-1 signatures */
#define CIPHER_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

static bool setting_up, out_of_memory;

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

const char *tls_failure(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (out_of_memory) {
        out_of_memory = false;
        return "out of memory";
    }
    return reason ? reason : "no reason was given";
}

static _Noreturn void abandon_setup(const char *why)
{
    warn_user("cannot start OpenSSL: %s", why);
    _exit(OPENSSL_SETUP_EXIT_STATUS);
}

static void *check_allocation(void *memory)
{
    if (!memory && setting_up)
        abandon_setup("there is no memory; free some, or raise the limit on it");
    out_of_memory |= !memory;
    return memory;
}

static void *allocate(size_t size, const char *file UNUSED, int line UNUSED)
{
    return size ? check_allocation(malloc(size)) : NULL;
}

static void *reallocate(void *old, size_t size, const char *file UNUSED, int line UNUSED)
{
    if (size)
        return check_allocation(realloc(old, size));
    free(old);
    return NULL;
}

static bool set_up_encoding(void)
{
    /* Refused if OpenSSL has already allocated, which only a test can have made it do. */
    (void)CRYPTO_set_mem_functions(allocate, reallocate, NULL);
    if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL))
        return false;
    ERR_clear_error(); /* makes the error queue */
    return OSSL_LIB_CTX_get0_global_default() != NULL;
}

/* The first fetch of each kind of algorithm builds the table of that kind, and is not repeated. */
static bool set_up_crypto(void)
{
    uint8_t byte;
    if (!OPENSSL_init_ssl(0, NULL))
        return false;
    EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));
    EVP_CIPHER_free(EVP_CIPHER_fetch(NULL, "AES-128-GCM", NULL));
    EVP_MAC_free(EVP_MAC_fetch(NULL, "HMAC", NULL));
    EVP_KDF_free(EVP_KDF_fetch(NULL, "HKDF", NULL));
    EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(NULL, "EC", NULL));
    EVP_KEYEXCH_free(EVP_KEYEXCH_fetch(NULL, "ECDH", NULL));
    EVP_SIGNATURE_free(EVP_SIGNATURE_fetch(NULL, "ECDSA", NULL));
    EVP_ASYM_CIPHER_free(EVP_ASYM_CIPHER_fetch(NULL, "RSA", NULL));
    EVP_KEM_free(EVP_KEM_fetch(NULL, "RSA", NULL));
    OSSL_DECODER_free(OSSL_DECODER_fetch(NULL, "EC", NULL));
    return RAND_bytes(&byte, 1) == 1 && RAND_priv_bytes(&byte, 1) == 1 &&
           SSL_get_ex_data_X509_STORE_CTX_idx() >= 0;
}

void openssl_begin(enum openssl_use use)
{
    static bool (*const steps[])(void) = {
        [OPENSSL_USE_ENCODING] = set_up_encoding,
        [OPENSSL_USE_CRYPTO] = set_up_crypto,
    };
    static size_t steps_done;
    setting_up = true;
    for (; steps_done <= use; steps_done++)
        if (!steps[steps_done]())
            abandon_setup(tls_failure());
    setting_up = out_of_memory = false;
}

bool openssl_out_of_memory(void)
{
    return out_of_memory;
}

bool openssl_error(struct error *error, const char *what)
{
    bool exhausted = out_of_memory;
    const char *reason = tls_failure();
    return exhausted ? error_memory(error) : error_set(error, "%s: %s", what, reason);
}

X509 *openssl_take_certificate(struct text *der)
{
    const uint8_t *next = (const uint8_t *)der->data;
    X509 *certificate = d2i_X509(NULL, &next, (long)der->length);
    /* The extensions are decoded only once, so do it now, while a failure can be noticed. */
    if (certificate)
        (void)X509_get_extension_flags(certificate);
    if (!certificate || out_of_memory) {
        X509_free(certificate);
        return NULL;
    }
    *der = text_skip(*der, (size_t)((const char *)next - der->data));
    return certificate;
}

EVP_PKEY *openssl_generate_key(struct leaf_public_key *public_key, struct error *error)
{
    openssl_begin(OPENSSL_USE_CRYPTO);
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    size_t length;
    if (key &&
        EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, public_key->point,
                                        sizeof public_key->point, &length) &&
        length == sizeof public_key->point && !out_of_memory)
        return key;
    EVP_PKEY_free(key);
    openssl_error(error, "cannot make a key");
    return NULL;
}

/* Avoids timegm, which would try to open the time zone's file. */
static bool to_seconds(const ASN1_TIME *time, time_t *seconds)
{
    const struct tm epoch = {.tm_year = 70, .tm_mday = 1};
    struct tm fields;
    int days, rest;
    if (!ASN1_TIME_to_tm(time, &fields) || !OPENSSL_gmtime_diff(&days, &rest, &epoch, &fields))
        return false;
    *seconds = days * SECONDS_PER_DAY + rest;
    return true;
}

bool validity_narrow(struct validity *validity, const X509 *certificate)
{
    time_t from, until;
    if (!to_seconds(X509_get0_notBefore(certificate), &from) ||
        !to_seconds(X509_get0_notAfter(certificate), &until))
        return false;
    if (from > validity->from)
        validity->from = from;
    if (until < validity->until)
        validity->until = until;
    return true;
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
    openssl_begin(OPENSSL_USE_CRYPTO);
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, CIPHER_SUITES) || out_of_memory) {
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
