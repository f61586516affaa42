/* Finds the certificates in PEM text, without decoding them. Does not use OpenSSL. */
#pragma once

#include "base/buffer.h"

#define PEM_CERTIFICATE_BEGIN TEXT("-----BEGIN CERTIFICATE-----")

/* Consumes the next certificate, with any text that follows it up to the next block. */
MUST_USE bool pem_next_certificate(struct text *pem, struct text *block);
/* Appends the certificate blocks of `pem`, and no other text, which might be a key. */
void pem_add_certificates(struct buffer *blocks, struct text pem);
