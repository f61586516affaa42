/* A bundle of trusted certificates, of which only those that a chain names are ever parsed. */
#pragma once

#include "base/text.h"

#include <openssl/x509.h>

/* Copies `pem`. NULL for want of memory. */
MUST_USE struct roots *roots_new(struct text pem);
/* Counted, since a connection may outlive its client. */
struct roots *roots_hold(struct roots *roots);
void roots_release(struct roots *roots);
/* Adds to `store` the roots that could be, or could have issued, any of `chain`. */
MUST_USE bool roots_supply(struct roots *roots, STACK_OF(X509) * chain, X509_STORE *store);
