/* Removes old default logs, and the stored policies that nothing refers to. */
#pragma once

#include "base/error.h"

struct prune_job {
    uint64_t before_ms; /* a file that was used at or after this time is kept */
    bool dry_run;
    /* Of the files that were removed, or would be. Each path is also printed on stdout. */
    uint64_t logs, policies, bytes;
};

/* Prunes a user's or a daemon's state directory, which need not exist. */
MUST_USE bool prune_state_dir(struct prune_job *job, const char *dir, struct error *error);
