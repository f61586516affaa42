#include "base/sha256.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <nettle/version.h>

void sha256_sum(struct text content, uint8_t sum[SHA256_SIZE])
{
    struct sha256_ctx context;
    sha256_init(&context);
    sha256_update(&context, content.length, (const uint8_t *)content.data);
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(&context, sum);
#else
    sha256_digest(&context, SHA256_SIZE, sum);
#endif
}

struct digest digest_of(struct text content)
{
    uint8_t sum[SHA256_SIZE];
    struct digest digest = {""};
    sha256_sum(content, sum);
    base16_encode_update(digest.hex, sizeof sum, sum);
    return digest;
}
