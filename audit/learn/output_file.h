/* The policy file that learnt rules are merged into. It need not exist yet. */
#pragma once

#include "audit/read/reader.h"

struct learn_target;

/*
 * Pins the file's folder, makes the file if need be, and reads and checks it. `run --learn` calls
 * this before the workload starts: a bad file then fails early, and whatever the workload does to
 * the file or its path is noticed instead of adopted. NULL on failure.
 */
MUST_USE struct learn_target *learn_target_open(const char *path, struct error *error);
void learn_target_free(struct learn_target *target);

/*
 * Merges what the sandbox `id` did, according to the file `log`, into the target. Call it once the
 * `stop` record is written. Unless `quiet`, says on stderr what was added and what needs review.
 */
MUST_USE bool learn_from_run(struct learn_target *target, const char *log, const char *id,
                             bool quiet, struct error *error);
/* The same for any logs. The target is spent afterwards, and good only for freeing. */
MUST_USE bool learn_into(struct learn_target *target, struct log_input *input, bool no_presets,
                         bool quiet, struct error *error);
