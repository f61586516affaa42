/* A rate limit. A zeroed bucket is full. */
#pragma once

#include "base/common.h"

struct token_bucket {
    double used;
    uint64_t at_us;
};

/* Allows `burst` takes at once, and refills at `rate` a second. */
MUST_USE bool token_bucket_take(struct token_bucket *bucket, double rate, double burst);
