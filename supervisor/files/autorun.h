/*
 * Auto-run paths: what editors, shells, agents and git run without being asked. Those that exist
 * at the start are read-only in the sandbox, and any other is set aside when the run ends.
 */
#pragma once

#include "netns-setup/workload/file_view.h"
#include "supervisor/files/scan.h"

#define PROTECTED_PATHS_MAX 4096

/* Adds what `scan` found and the manifest watches to the view, and to MANIFEST_PROTECTED. */
MUST_USE bool autorun_protect(struct manifest *manifest, struct file_view *view,
                              const struct scan *scan, struct error *error);
/* Call when no process of the run is left. */
MUST_USE bool autorun_set_aside(struct manifest *manifest, struct error *error);
