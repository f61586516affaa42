/* libcrypto's start-up and errors, and the keys and dates of certificates. Does not use libssl. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "certs/leaf.h"

#include <openssl/x509.h>

#define OPENSSL_SETUP_EXIT_STATUS 125

enum openssl_use {
    OPENSSL_USE_ENCODING, /* PEM, DER and PKCS #12 alone, which need no algorithms */
    OPENSSL_USE_CRYPTO,
};

/*
 * Call before each operation that uses OpenSSL. The first call runs OpenSSL's one-time set-up,
 * without reading openssl.cnf, and ends the process if that fails: OpenSSL never retries it, and
 * later calls would crash or lack algorithms.
 */
void openssl_begin(enum openssl_use use);
/* Runs a further step of one-time set-up, and likewise ends the process if it fails. */
void openssl_set_up(bool (*step)(void));
/*
 * Has an allocation failed since openssl_begin? OpenSSL reports some as malformed input. It hides
 * others and returns an incomplete object, so check this before keeping an object.
 */
bool openssl_out_of_memory(void);
/* OpenSSL's reason for the last failure, as a constant. Clears its errors. */
const char *openssl_failure(void);
/* Sets "`what`: OpenSSL's reason", or "out of memory" if that was the cause. Returns false. */
bool openssl_error(struct error *error, const char *what);
/* Parses the DER certificate at the front of *der and consumes it. Slow. NULL on failure. */
MUST_USE X509 *openssl_take_certificate(struct text *der);
/* A new P-256 key, or NULL. */
MUST_USE EVP_PKEY *openssl_generate_key(struct leaf_public_key *public_key, struct error *error);

#define SECONDS_PER_DAY ((time_t)86400)

struct validity {
    time_t from, until;
};

/* Narrows `validity` to the certificate's dates. Fails if they are malformed. */
MUST_USE bool validity_narrow(struct validity *validity, const X509 *certificate);
