/*
 * Confining a run's files: --write, --read, --hide and --home.
 *
 *   layout        the read-only system, the empty home and /tmp, named paths, toolchains
 *   scan          finds auto-run files, repositories and hard links in the writable folders
 *   autorun       protects what the scan found, and sets aside what is new at the end
 *   git_private   a private git folder for each repository; git_import brings its work back
 *   manifest       what a later process needs to finish a run that was killed
 *
 * When root runs a command as another user, all of this is done with that user's permissions.
 */
#pragma once

#include "supervisor/files/layout.h"

struct files;

struct files_run {
    const struct files_request *request;
    const struct policy *policy;
    const char *id;
    const char *user; /* as in workload_spec */
    bool allow_mounts, quiet;
};

/*
 * First finishes any killed run that wrote to the same folders. Sets *files to NULL if the run
 * names no path. Call files_finish even after a failure.
 */
MUST_USE bool files_prepare(struct files **files, const struct files_run *run, struct error *error);
/* Call with all the paths that the run hides, which end in NULL. Takes NULL for `files`. */
MUST_USE bool files_hide_in_git(struct files *files, const char *const *hidden,
                                struct error *error);
/* Has the manifest written to disk by a thread. Call after forking the workload. Takes NULL. */
void files_sync(struct files *files);
/* NULL unless the system is to be read-only. Takes NULL. */
const struct file_view *files_view(const struct files *files);
/* Adds the writable paths and a lasting home, but no folder that holds the real home. Takes NULL.
 */
void files_list_writable(const struct files *files, struct path_list *paths);
/* The paths to hide, then NULL. Takes NULL. */
const char *files_hidden(const struct files *files, size_t index);
/*
 * Call when no process of the run is left. Frees `files`, and takes NULL. Returns false, having
 * told the user, if something could not be set aside or imported.
 */
MUST_USE bool files_finish(struct files *files);

/* Finishes every run that was killed or that failed to finish, and counts them. */
MUST_USE bool files_recover(const char *user, size_t *count);

/* Whether git can be run as an import runs it. */
MUST_USE bool files_probe_git(struct error *error);

struct files_answer {
    char path[PATH_MAX];
    const char *access; /* "write", "read", "private" or "hidden" */
    const char *why;
};

/* What a run would let its command do with `path`. */
MUST_USE bool files_explain(const struct files_run *run, const char *path,
                            struct files_answer *answer, struct error *error);
