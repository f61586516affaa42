/* SHA-256, as lower-case hex. Needs libcrypto. */
#pragma once

#include "base/text.h"

struct digest {
    char hex[65];
};

struct digest digest_of(struct text content);
