/*
 * The command never writes the user's git folder. It gets a private one, mounted in its place,
 * which has the same refs and index and borrows the objects. git_import.h brings the results back.
 * In the manifest's folder, for the Nth repository:
 *
 *   N/git/             the private git folder; the user's is mounted read-only at host/ in it
 *   N/refs, N/stash    the refs and the stash's log at the start
 *   N/index and others the index, and any unfinished merge or rebase, at the start
 */
#pragma once

#include "netns-setup/workload/file_view.h"
#include "supervisor/files/manifest.h"

#define REPOSITORIES_MAX 256

/* The files and folders in which git keeps an unfinished merge, rebase and so on. Ends in NULL. */
extern const char *const git_operation_names[];

struct path git_private_dir(const struct manifest *manifest, size_t index);

/*
 * Gives the repository whose work tree is `top` a private git folder, and adds the paths that its
 * settings make git run to MANIFEST_WATCHED. Does nothing if `top`/.git is no repository. Fills
 * `identity` with the user's name and address as git settings, unless it is filled already.
 */
MUST_USE bool git_private_add(struct manifest *manifest, struct file_view *view, const char *top,
                              struct buffer *identity, struct error *error);
/* Fills `identity` from the user's own settings. */
void git_private_identity(const struct manifest *manifest, struct buffer *identity);
/* For a repository that stays read-only: only watches what its settings name, such as hooks. */
MUST_USE bool git_private_watch(struct manifest *manifest, const char *top, struct error *error);
/* Each real git folder is in view as `host`, so a path that is hidden in one is hidden there too.
 */
MUST_USE bool git_private_hide(const struct manifest *manifest, struct file_view *view,
                               const char *hidden, struct error *error);
