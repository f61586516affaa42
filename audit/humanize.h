/* Formats sizes, counts and durations for people. */
#pragma once

#include "base/common.h"

struct human_string {
    char text[64];
};

/* "512 B", "1.4 MiB" */
struct human_string humanize_bytes(uint64_t bytes);
/* "1 request", "3 requests" */
struct human_string humanize_count(uint64_t count, const char *noun);
/* "500 ms", "10 min" */
struct human_string humanize_duration(uint64_t milliseconds);
