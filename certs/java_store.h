/* Builds a Java truststore: PKCS #12 with no password, which Java reads from 8u60. Does no I/O. */
#pragma once

#include "base/buffer.h"

#include <openssl/pkcs12.h>

/* Start it zeroed. */
struct java_store {
    STACK_OF(PKCS12_SAFEBAG) * bags;
    size_t count;
    bool failed; /* memory ran out */
};

/* Adds a certificate list. */
void java_store_add_list(struct java_store *store, struct text list);
/* Adds the certificates of another truststore: JKS, or PKCS #12 that is not encrypted. */
void java_store_add_store(struct java_store *store, struct text content);
/* Appends the store to `out`, or sets out->failed. Frees the store. */
void java_store_finish(struct java_store *store, struct buffer *out);
