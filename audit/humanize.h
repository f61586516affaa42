/*
 * Counts and sizes from a log, which may be absurd: sums stop at the most that
 * JSON readers take.
 */
#pragma once

#include "base/common.h"

struct amount_string {
    char text[64];
};

void amount_add(uint64_t *sum, uint64_t more);
/* "512 B", "1.4 MiB" */
struct amount_string amount_bytes(uint64_t bytes);
/* "1 request", "3 requests" */
struct amount_string amount_of(uint64_t count, const char *noun);
/* "500 ms", "10 min" */
struct amount_string amount_span(uint64_t milliseconds);
