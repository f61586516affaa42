/* The part of a confined command's view that follows from the named paths, the home and PATH. */
#pragma once

#include "netns-setup/workload/file_view.h"
#include "rules/run_keys.h"

#include <limits.h>

/* What the flags and the policy ask for. Each list is NULL or ends in NULL. */
struct files_request {
    const char **paths[FILE_ACCESS_COUNT]; /* from the flags */
    const char *home;                      /* a lasting folder to show as the home folder */
};

struct layout {
    struct path_list named[FILE_ACCESS_COUNT]; /* real paths */
    struct path_list hidden_as_given;          /* absolute, but with their symbolic links */
    bool confined;                             /* false if paths are only hidden */
    char *home;                                /* the real path, or NULL */
    struct file_view view;
};

bool layout_is_wanted(const struct files_request *request, const struct policy *policy);
/* Changes no file, except that it makes a lasting home. Call layout_free in every case. */
MUST_USE bool layout_build(struct layout *layout, const struct files_request *request,
                           const struct policy *policy, const struct workload_user *user,
                           struct error *error);
void layout_free(struct layout *layout);

/* The work tree of a repository that holds the writable folder `dir`, if it may be shown. */
bool layout_find_work_tree(const struct layout *layout, const char *dir, char top[PATH_MAX]);
/* Whether the view shows an empty folder in place of the host's `path`. */
bool layout_conceals(const struct layout *layout, const char *path);
/* Resolves `~`, `:/`, a relative path and symbolic links. The end of the path need not exist. */
MUST_USE bool layout_resolve(const char *given, const char *home, char real[PATH_MAX],
                             struct error *error);
