/* Which records a reader wants. A zeroed selection takes all. */
#pragma once

#include "audit/read/log_record.h"

#define SELECTION_TERMS_MAX 64

struct selection {
    const char *sandboxes[SELECTION_TERMS_MAX]; /* names or ids: any of them */
    const char *labels[SELECTION_TERMS_MAX];    /* KEY=VALUE: all of them */
    size_t sandbox_count, label_count;
    const char *id; /* or NULL */
    uint64_t since;
    uint64_t until; /* exclusive; 0 for no end */
};

bool selection_takes(const struct selection *selection, const struct entry *entry);
