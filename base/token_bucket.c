#include "base/token_bucket.h"

#include "base/clock.h"

bool token_bucket_take(struct token_bucket *bucket, double rate, double burst)
{
    uint64_t now = clock_monotonic_us();
    bucket->used -= (double)(now - bucket->at_us) / 1e6 * rate;
    bucket->at_us = now;
    if (bucket->used < 0)
        bucket->used = 0;
    if (bucket->used + 1 > burst)
        return false;
    bucket->used += 1;
    return true;
}
