/* The sandbox's own /run. */
#pragma once

#include "netns-setup/workload/userns.h"

/* Covers the host's with one that has only its symbolic links and its removable disks. */
MUST_USE bool run_folder_replace(const struct identity *identity, struct error *error);
/* Whether the real path `path` goes out of sight with that. */
bool run_folder_covers(const char *path);
