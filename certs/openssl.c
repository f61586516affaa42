#include "certs/openssl.h"

#include <openssl/core_names.h>
#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <unistd.h>

static bool setting_up, out_of_memory;

const char *openssl_failure(void)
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
    if (!OPENSSL_init_crypto(OPENSSL_INIT_ADD_ALL_CIPHERS | OPENSSL_INIT_ADD_ALL_DIGESTS, NULL))
        return false;
    EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));
    EVP_CIPHER_free(EVP_CIPHER_fetch(NULL, "AES-128-GCM", NULL));
    EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(NULL, "EC", NULL));
    EVP_SIGNATURE_free(EVP_SIGNATURE_fetch(NULL, "ECDSA", NULL));
    OSSL_DECODER_free(OSSL_DECODER_fetch(NULL, "EC", NULL));
    return RAND_bytes(&byte, 1) == 1 && RAND_priv_bytes(&byte, 1) == 1;
}

void openssl_set_up(bool (*step)(void))
{
    setting_up = true;
    if (!step())
        abandon_setup(openssl_failure());
    setting_up = false;
}

void openssl_begin(enum openssl_use use)
{
    static bool (*const steps[])(void) = {
        [OPENSSL_USE_ENCODING] = set_up_encoding,
        [OPENSSL_USE_CRYPTO] = set_up_crypto,
    };
    static size_t steps_done;
    for (; steps_done <= use; steps_done++)
        openssl_set_up(steps[steps_done]);
    out_of_memory = false;
}

bool openssl_out_of_memory(void)
{
    return out_of_memory;
}

bool openssl_error(struct error *error, const char *what)
{
    bool exhausted = out_of_memory;
    const char *reason = openssl_failure();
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
