/* The EVP interface would first load OpenSSL's providers, which costs every run milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "base/digest.h"

#include <errno.h>
#include <openssl/sha.h>
#include <sys/random.h>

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

void random_bytes(void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = getrandom((char *)bytes + done, count - done, 0);
        INVARIANT(got > 0 || errno == EINTR);
        done += got > 0 ? (size_t)got : 0;
    }
}

void random_hex(char *hex, size_t size)
{
    random_bytes(hex, size);
    for (size_t i = 0; i < size; i++)
        hex[i] = hex_digits[hex[i] & 15];
    hex[size - 1] = '\0';
}
