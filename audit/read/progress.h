/* A progress bar on stderr, drawn only on a terminal and only once the work has lasted a while. */
#pragma once

#include "base/common.h"

struct progress {
    bool enabled, drawn;
    uint64_t total; /* bytes, or 0 if unknown */
    uint64_t due_us;
};

struct progress progress_begin(bool wanted, uint64_t total);
void progress_show(struct progress *progress, uint64_t done, uint64_t records);
/* Wipes the bar. A later progress_show draws it again. */
void progress_clear(struct progress *progress);
