/*
 * The folder of files that a runtime should give an attached sandbox. Each sandbox has copies of
 * its own, since a file that two of them could write would be a way between them.
 */
#pragma once

#include "supervisor/daemon/attachment.h"

/* Where the variables expect the folder to be mounted. */
#define HANDOUT_MOUNT "/run/postern"

/* Writes those that are missing or differ. Those that do not may be mounted, and are left alone. */
MUST_USE bool guest_files_write(struct sandbox *sandbox, struct error *error);
/* Brings the environment file up to date. */
MUST_USE bool guest_files_write_variables(struct sandbox *sandbox, struct error *error);
/* Adds `folder`, `ca`, `env_file`, `env`, `mounts` and `network`. */
void guest_files_describe(struct sandbox *sandbox, json_t **description);
