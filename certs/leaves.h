/* Certificates for inspected hosts, minted on demand and cached. They all share one key. */
#pragma once

#include "certs/certificate.h"

#define LEAVES_MAX 1024 /* the one longest unused makes room */
#define LEAF_HOST_MAX 253

/* `signer` must outlive the cache. NULL on failure. */
MUST_USE struct leaves *leaves_new(const struct signer *signer, struct error *error);
void leaves_free(struct leaves *leaves);
EVP_PKEY *leaves_key(const struct leaves *leaves);
/* A certificate that is valid at `now`, borrowed until the next call. NULL on failure. */
MUST_USE X509 *leaves_get(struct leaves *leaves, struct text host, time_t now, struct error *error);
