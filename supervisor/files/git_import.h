/* Brings a run's commits, refs, stashes, HEAD and index into the user's repository. */
#pragma once

#include "supervisor/files/manifest.h"

/* For the manifest's repository of that number. May be repeated after a failure. */
MUST_USE bool git_import(struct manifest *manifest, size_t index, struct error *error);
