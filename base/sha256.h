/* SHA-256. From Nettle, which loads in a tenth of the time that OpenSSL takes. */
#pragma once

#include "base/text.h"

#define SHA256_SIZE 32

struct digest {
    char hex[2 * SHA256_SIZE + 1]; /* in lower case */
};

void sha256_sum(struct text content, uint8_t sum[SHA256_SIZE]);
struct digest digest_of(struct text content);
