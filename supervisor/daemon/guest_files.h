/*
 * The files that a runtime should mount into an attached sandbox. Each sandbox has its own copies,
 * because two sandboxes could communicate through a file that both can write.
 */
#pragma once

#include "supervisor/daemon/attachment.h"

/* Where the variables expect the folder to be mounted. */
#define HANDOUT_MOUNT "/run/postern"

/*
 * Writes the files that are missing or differ. Unchanged files are not replaced, because they may
 * be mounted.
 */
MUST_USE bool guest_files_write(struct sandbox *sandbox, struct error *error);
/* Brings the environment file up to date. */
MUST_USE bool guest_files_write_variables(struct sandbox *sandbox, struct error *error);
/* Adds `folder`, `ca`, `env_file`, `env`, `mounts` and `network`. */
void guest_files_describe(struct sandbox *sandbox, json_t **description);
