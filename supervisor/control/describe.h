/* The objects that the control API answers with. Each is NULL on failure. */
#pragma once

#include "supervisor/sandbox/sandbox.h"

/* `in_full` adds its policy's sources, and what a runtime should mount and set. */
MUST_USE json_t *describe_sandbox(struct sandbox *sandbox, bool in_full);
MUST_USE json_t *describe_supervisor(const struct supervisor *supervisor);
/*
 * Reads the sandbox's links, routes and ruleset, and reports how they differ from the expected
 * ones.
 */
MUST_USE json_t *describe_soundness(struct sandbox *sandbox, struct error *error);
