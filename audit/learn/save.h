/* Writes a rule that the user chose into a policy file, keeping the file's comments and layout. */
#pragma once

#include "base/error.h"

struct policy_additions {
    const char *const *rules, *const *presets; /* each ends in NULL, or is NULL */
    const char *note; /* the comment after each new line, before the date */
};

/*
 * Adds to `allow` and `presets` whatever the file does not list yet. The new text is loaded as a
 * policy before it is written. The file is written in place, so it stays read-only in the runs that
 * use it. Waits for the disk, and touches no shared state: a job may call it in a BLOCKING_SCOPE.
 */
MUST_USE bool policy_file_add(const char *path, const struct policy_additions *additions,
                              struct error *error);
