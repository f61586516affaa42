/* Certificates for inspected hosts, minted on demand and cached. They all share one key. */
#pragma once

#include "certs/certificate.h"

#define LEAVES_MAX 1024 /* the one longest unused makes room */
#define LEAF_HOST_MAX 253

/* `signer` must outlive the cache. NULL on failure. */
MUST_USE struct leaf_cache *leaf_cache_new(const struct signer *signer, struct error *error);
void leaf_cache_free(struct leaf_cache *leaves);
EVP_PKEY *leaf_cache_key(const struct leaf_cache *leaves);
/* A certificate that is valid at `now`, borrowed until the next call. NULL on failure. */
MUST_USE X509 *leaf_cache_get(struct leaf_cache *leaves, struct text host, time_t now,
                              struct error *error);
