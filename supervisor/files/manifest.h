/*
 * What must be known to finish a run with confined files, also after the run was killed. In the
 * state folder of the command's user:
 *
 *   files/ID/manifest     the lists below; the run holds a lock on the folder
 *   files/ID/N/          the Nth repository: see git_private.h
 *   listings/            see scan.c
 *   set-aside/ID/        what the run made that could run outside
 */
#pragma once

#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/user.h"
#include "supervisor/path.h"

enum manifest_list {
    MANIFEST_WRITE,   /* the paths named with --write */
    MANIFEST_SKIPPED, /* hidden paths, which are not searched */
    MANIFEST_WATCHED, /* auto-run paths that are not known by their names, such as core.hooksPath */
    MANIFEST_PROTECTED, /* what existed at the start in the writable folders, and was guarded */
    MANIFEST_IDENTITY,  /* of each protected path */
    MANIFEST_GIT_DIR,   /* of each repository */
    MANIFEST_COMMON_DIR,
    MANIFEST_FLAGS,          /* MANIFEST_ALLOW_MOUNTS, or nothing */
    MANIFEST_WRITE_IDENTITY, /* of each path named with --write */
    MANIFEST_WORK_TREE,      /* of each repository */
    MANIFEST_GIT_IDENTITY,   /* of each repository's git folder */
    MANIFEST_LIST_COUNT,
};

#define MANIFEST_ALLOW_MOUNTS "allow-mounts"

struct manifest {
    const struct workload_user *user;
    struct path state, dir;
    char id[16];
    struct path_list lists[MANIFEST_LIST_COUNT];
    int lock;
    bool interrupted; /* it was left by a run that was killed */
    size_t set_aside_count, named_count;
};

/* The state folder of `user`, who need not be the caller: git runs as `user`, and must reach it. */
MUST_USE bool manifest_state_dir(const struct workload_user *user, struct path *state,
                                 struct error *error);
/* Finds the state folder. Call manifest_close in every case. */
MUST_USE bool manifest_init(struct manifest *manifest, const struct workload_user *user,
                            struct error *error);
/* Makes and locks the folder of a new run. */
MUST_USE bool manifest_create(struct manifest *manifest, const char *id, struct error *error);
MUST_USE bool manifest_save(const struct manifest *manifest, struct error *error);
/* Reads the manifest in `dir`, even if its run is alive. False if it has none. */
MUST_USE bool manifest_read(struct manifest *manifest, const char *dir);
/* Locks and reads the manifest in `dir`. False if its run is alive or it has none. */
MUST_USE bool manifest_resume(struct manifest *manifest, const char *dir);
void manifest_close(struct manifest *manifest);

/* Marks that a step is done, so that it is not repeated. */
void manifest_mark(const struct manifest *manifest, const char *step);
bool manifest_is_marked(const struct manifest *manifest, const char *step);
/* Whether `path` is an item of the list. */
bool manifest_has(const struct manifest *manifest, enum manifest_list list, const char *path);
/* Whether `path` is protected, and is still the file that it was at the start. */
bool manifest_is_unchanged(const struct manifest *manifest, const char *path);

/* Moves `path` to where nothing runs it, and tells the user that `what` went there. */
MUST_USE bool manifest_set_aside(struct manifest *manifest, const char *path, const char *what,
                                 struct error *error);
