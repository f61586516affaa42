/* What a proxy and the signer exchange to get a leaf certificate for an inspected host. */
#pragma once

#include <stdint.h>

#define LEAF_HOST_MAX 253
/* The signer's reply: the DER leaf, then the DER of each intermediate that a client must be sent.
 */
#define LEAF_CHAIN_MAX (32 * 1024)

/* An uncompressed P-256 point (SEC 1 section 2.3.3), so that the signer parses no DER. */
struct leaf_public_key {
    uint8_t point[65];
};
