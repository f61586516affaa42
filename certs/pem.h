/* Finds certificates in PEM, and fields in DER, without the cost of OpenSSL parsing them whole. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#include <openssl/types.h>

#define CERTIFICATE_SIZE_MAX (64 * 1024) /* as PEM */

#define DER_OCTET_STRING 0x04
#define DER_SEQUENCE 0x30
#define DER_CONTEXT_0 0xa0

/* Takes the next certificate, from BEGIN to END with no newline after. Skips all else. */
MUST_USE bool pem_next_certificate(struct text *rest, struct text *block);
/* Replaces the content of `der` with what a block from pem_next_certificate holds. */
MUST_USE bool pem_decode(struct text block, struct buffer *der);
/* The full, slow parse of such a block. NULL if it is damaged. */
MUST_USE X509 *pem_parse(struct text block);

/* Takes one element with that tag, or nothing. */
MUST_USE bool der_take(struct cursor *cursor, uint8_t tag, struct cursor *content);
/*
 * A certificate's subject, with its tag and length. Fails if `der` is shaped
 * like no certificate.
 */
MUST_USE bool der_find_subject(struct text der, struct text *subject);
