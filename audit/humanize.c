#include "audit/humanize.h"

#include <inttypes.h>
#include <stdio.h>

struct human_string humanize_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    struct human_string string;
    (void)snprintf(string.text, sizeof string.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return string;
}

struct human_string humanize_count(uint64_t count, const char *noun)
{
    struct human_string string;
    (void)snprintf(string.text, sizeof string.text, "%" PRIu64 " %s%s", count, noun,
                   count == 1 ? "" : "s");
    return string;
}

struct human_string humanize_duration(uint64_t milliseconds)
{
    static const char *const units[] = {"ms", "s", "min", "h", "d"};
    static const uint64_t sizes[] = {1000, 60, 60, 24};
    uint64_t count = milliseconds;
    size_t unit = 0;
    while (unit < ARRAY_LENGTH(sizes) && count && count % sizes[unit] == 0)
        count /= sizes[unit++];
    struct human_string string;
    (void)snprintf(string.text, sizeof string.text, "%" PRIu64 " %s", count, units[unit]);
    return string;
}
