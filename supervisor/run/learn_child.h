/*
 * `run --learn`. The log holds names and paths that the workload chose, so the supervisor does not
 * parse it. A confined child does, and returns the policy's new text for the supervisor to write.
 * The child is a fresh exec, so that it holds no secret or key that it could put into that text,
 * and the supervisor refuses a text that does more than add rules.
 */
#pragma once

#include "audit/learn/output_file.h"

#define LEARN_CHILD_COMMAND "learn-child"

/* Adds what the run `id` did to the target. Call it once the `stop` record is in the file `log`. */
MUST_USE bool learn_from_run(struct learn_target *target, const char *log, const char *id,
                             bool quiet, struct error *error);
/* What LEARN_CHILD_COMMAND does. The paths are for messages only. Returns an exit status. */
int learn_child_main(const char *policy_path, const char *log_path, const char *id);
