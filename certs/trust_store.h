/* A bundle of trusted certificates, of which only those that a chain names are ever parsed. */
#pragma once

#include "base/text.h"

#include <openssl/x509.h>

/* Copies `pem`. NULL for want of memory. */
MUST_USE struct trust_store *trust_store_new(struct text pem);
/* Counted, since a connection may outlive its client. */
struct trust_store *trust_store_hold(struct trust_store *roots);
void trust_store_release(struct trust_store *roots);
/* Adds to `store` the roots that could be, or could have issued, any of `chain`. */
MUST_USE bool trust_store_supply(struct trust_store *roots, STACK_OF(X509) * chain,
                                 X509_STORE *store);
