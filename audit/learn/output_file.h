/* The policy file that learnt rules are merged into. It need not exist yet. */
#pragma once

#include "audit/learn/learn.h"

struct learn_target;

/*
 * Opens the file's directory, creates the file if need be, and reads and checks it. `run --learn`
 * calls this before the workload starts, so that a bad file fails early, and any change that the
 * workload makes to the file or its path is noticed. NULL on failure.
 */
MUST_USE struct learn_target *learn_target_open(const char *path, struct error *error);
/* Takes NULL. Removes a file that learn_target_open created and that is still empty. */
void learn_target_free(struct learn_target *target);

/* A job that adds to the file's text. It borrows from `target`. */
struct learn_job learn_target_job(const struct learn_target *target);
/*
 * Replaces the file with the job's result, unless the file has changed since it was opened. Unless
 * `quiet`, prints the job's summary. Call it once.
 */
MUST_USE bool learn_target_write(struct learn_target *target, const struct learn_job *job,
                                 bool quiet, struct error *error);
/*
 * Likewise writes `content`, but keeps the file's inode. Replacing the file would remove the
 * read-only mount that protects it from a running workload.
 */
MUST_USE bool learn_target_overwrite(struct learn_target *target, struct text content,
                                     struct error *error);
