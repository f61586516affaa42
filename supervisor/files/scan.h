/* Searches the writable folders for what programs outside would run by themselves. */
#pragma once

#include "supervisor/files/manifest.h"

struct scan {
    struct path_list autorun; /* auto-run files and folders, each .git, and what is too deep */
    struct path_list bare;    /* the HEAD of each other folder that git takes for a repository */
    struct path_list linked;  /* files with a hard link outside, or their packages' folder */
    bool after_run; /* set by the caller: a hidden path that was replaced is searched too */
    /* Set by the caller: protected paths that are missing, and receives where each is now. */
    const struct path_list *lost_identities;
    struct path_list found_identities, found;
};

MUST_USE bool scan_run(struct scan *scan, const struct manifest *manifest, struct error *error);
void scan_free(struct scan *scan);

/* Whether a file or folder of this name is run by editors, shells, agents or git. */
bool scan_is_autorun_name(struct text name);
/* Whether `below`, a path below a writable folder, is among installed packages, where only a
 * repository counts as auto-run. */
bool scan_is_in_packages(const char *below);
