/* The EVP interface would first load OpenSSL's providers, which costs every run milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "base/sha256.h"

#include <openssl/sha.h>

static const char hex_digits[] = "0123456789abcdef";

struct digest digest_of(struct text content)
{
    uint8_t sum[SHA256_DIGEST_LENGTH];
    SHA256_CTX context;
    INVARIANT(SHA256_Init(&context) && SHA256_Update(&context, content.data, content.length) &&
              SHA256_Final(sum, &context));
    struct digest digest = {""};
    for (size_t i = 0; i < sizeof sum; i++) {
        digest.hex[2 * i] = hex_digits[sum[i] >> 4];
        digest.hex[2 * i + 1] = hex_digits[sum[i] & 15];
    }
    return digest;
}
