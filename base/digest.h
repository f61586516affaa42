/* SHA-256 and random identifiers, as lower-case hex. */
#pragma once

#include "base/text.h"

struct digest {
    char hex[65];
};

struct digest digest_of(struct text content);
/* Both end the process if the kernel has no randomness to give. */
void random_bytes(void *bytes, size_t count);
/* Writes size - 1 hex digits and a NUL. */
void random_hex(char *hex, size_t size);
