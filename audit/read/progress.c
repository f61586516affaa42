#include "audit/read/progress.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define INTERVAL_US 100000
#define BAR "##############################"
#define BAR_WIDTH ((int)sizeof BAR - 1)
#define WIPE_LINE "\r\033[K"

struct progress progress_begin(bool wanted, uint64_t total)
{
    return (struct progress){.enabled = wanted && isatty(STDERR_FILENO),
                             .total = total,
                             .due_us = clock_monotonic_us() + INTERVAL_US};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t records)
{
    uint64_t now = clock_monotonic_us();
    if (!progress->enabled || now < progress->due_us)
        return;
    progress->due_us = now + INTERVAL_US;
    progress->drawn = true;
    if (progress->total == 0) {
        (void)fprintf(stderr, WIPE_LINE "%" PRIu64 " records", records);
        return;
    }
    int percent = done < progress->total ? (int)(done * 100 / progress->total) : 100;
    (void)fprintf(stderr, WIPE_LINE "[%-*.*s] %3d%%  %" PRIu64 " records", BAR_WIDTH,
                  percent * BAR_WIDTH / 100, BAR, percent, records);
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn)
        (void)fputs(WIPE_LINE, stderr);
    progress->drawn = false;
}
