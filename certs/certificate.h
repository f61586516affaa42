/* Makes X.509 certificates that strict verifiers accept. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <openssl/x509.h>

/* A key that may sign, and its certificate followed by any above it. */
struct signer {
    EVP_PKEY *key;
    STACK_OF(X509) * chain;
};

struct validity {
    time_t from, until;
};

/* All three return NULL on failure. Keys are P-256. */
MUST_USE EVP_PKEY *certificate_make_key(struct error *error);
MUST_USE X509 *certificate_make_root(EVP_PKEY *key, struct validity validity, struct error *error);
/* `host` is a canonical name, or an address without brackets. */
MUST_USE X509 *certificate_make_leaf(const struct signer *signer, EVP_PKEY *key, struct text host,
                                     struct validity validity, struct error *error);

/* When the whole chain is valid. Fails, saying why, if that does not include `now`. */
MUST_USE bool signer_validity(const struct signer *signer, time_t now, struct validity *validity,
                              struct error *error);
void signer_free(struct signer *signer);
