/*
 * A certificate list is DER certificates, one after another. These functions never parse a whole
 * certificate, which takes OpenSSL 3.0 half a millisecond. They do no I/O, and set `failed` in the
 * buffer that they append to if memory runs out.
 */
#pragma once

#include "base/buffer.h"

struct listed_cert {
    struct text der;
    struct text subject; /* within `der`, with its tag and length */
};

/* Consumes the first certificate. Fails at the end, or if the bytes are not shaped like one. */
MUST_USE bool cert_list_next(struct text *list, struct listed_cert *cert);
/* Appends the certificates in `pem` and ignores other text. Returns how many were damaged. */
size_t cert_list_add_pem(struct buffer *list, struct text pem);
void cert_list_write_pem(struct text list, struct buffer *pem);
