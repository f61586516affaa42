/* Java's truststores: writes the JKS format, which every version reads. Free of I/O. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct java_store {
    struct buffer *out;
    uint32_t count;
};

/* `out` is empty. */
struct java_store java_store_start(struct buffer *out);
void java_store_add_pem(struct java_store *store, struct text pem);
/* Adds the certificates of another store: JKS, or PKCS #12 with no password, as Java 18 has. */
void java_store_add_store(struct java_store *store, struct text content);
/* Seals it with Java's default password, "changeit". */
MUST_USE bool java_store_finish(struct java_store *store, struct error *error);
