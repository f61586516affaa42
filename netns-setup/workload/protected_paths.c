#include "netns-setup/workload/protected_paths.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Sets *found unless `path` is a pipe, a device or a deleted file, which no mount could guard. */
static bool examine(const char *path, struct stat *status, char real[PATH_MAX], bool *found)
{
    *found = false;
    if (stat(path, status) != 0)
        return false;
    mode_t mode = status->st_mode;
    if (!status->st_nlink || S_ISFIFO(mode) || S_ISCHR(mode))
        return true;
    *found = realpath(path, real) != NULL;
    return *found || (S_ISSOCK(mode) && errno == ENOENT);
}

static bool refuse_hard_link(const char *path, const char *verb, struct error *error)
{
    return error_set(error,
                     "%s has another hard link, through which the command could %s it; "
                     "use a copy of the file",
                     path, verb);
}

static bool find_hidden(struct guarded *guarded, const char *path, const struct mount_table *table,
                        struct error *error)
{
    struct stat status = {0};
    char real[PATH_MAX];
    bool found;
    if (!examine(path, &status, real, &found) && status.st_nlink)
        return error_system(error, "cannot hide %s from the command", path);
    if (!found)
        return true;
    if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        return refuse_hard_link(path, "read", error);
    mount_table_add_places(table, real, &guarded->hidden);
    paths_add_trail(&guarded->pinned, path);
    return true;
}

static bool find_read_only(struct guarded *guarded, const char *path, uid_t uid,
                           const struct mount_table *table, struct error *error)
{
    struct stat status;
    char real[PATH_MAX];
    bool found;
    if (!examine(path, &status, real, &found))
        return error_system(error, "cannot protect %s from the command", path);
    if (!found)
        return true;
    bool writable = uid == 0 || status.st_uid == uid || (status.st_mode & (S_IWGRP | S_IWOTH));
    if (S_ISREG(status.st_mode) && status.st_nlink > 1 && writable)
        return refuse_hard_link(path, "change", error);
    mount_table_add_places(table, real, &guarded->read_only);
    paths_add_trail(&guarded->pinned, path);
    return true;
}

/* Makes the folder that is in effect. A default that is overridden counts only if it exists. */
static struct paths dir_paths(const struct workload_dir *dir, const struct identity *identity)
{
    struct paths paths = {0};
    if (dir->path)
        paths_add(&paths, "%s", dir->path);
    if (dir->at_home && identity->home && identity->home[0] == '/')
        paths_add(&paths, "%s/%s", identity->home, dir->at_home);
    for (size_t i = 0; i < paths.count && (i == 0 || identity->other_user); i++)
        identity_make_dir(identity, paths.items[i]);
    return paths;
}

bool guarded_find(struct guarded *guarded, const struct workload_spec *spec,
                  const struct identity *identity, const struct mount_table *table,
                  struct error *error)
{
    CLEANUP(paths_free) struct paths hidden = dir_paths(&spec->hidden_dir, identity);
    CLEANUP(paths_free) struct paths read_only = dir_paths(&spec->read_only_dir, identity);
    if (hidden.failed || read_only.failed)
        return error_memory(error);
    for (size_t i = 0; i < hidden.count; i++)
        if (!find_hidden(guarded, hidden.items[i], table, error))
            return false;
    for (size_t i = 0; i < read_only.count; i++) {
        const char *path = read_only.items[i];
        /* Whatever kept the folder from being made must stay in its way. */
        if (access(path, F_OK) != 0)
            paths_add_trail(&guarded->pinned, path);
        else if (!find_read_only(guarded, path, identity->uid, table, error))
            return false;
    }
    for (const char *const *path = spec->hidden; path && *path; path++)
        if (!find_hidden(guarded, *path, table, error))
            return false;
    for (const char *const *path = spec->read_only; path && *path; path++)
        if (!find_read_only(guarded, *path, identity->uid, table, error))
            return false;
    paths_sort(&guarded->hidden);
    paths_sort(&guarded->read_only);
    paths_sort(&guarded->pinned);
    return !(guarded->hidden.failed || guarded->read_only.failed || guarded->pinned.failed) ||
           error_memory(error);
}

bool guarded_cover(const struct guarded *guarded, struct covers *covers, struct error *error)
{
    /* Hiding comes first, so that nothing is mounted inside what is hidden. */
    for (size_t i = guarded->hidden.count; i-- > 0;)
        if (!covers_hide(covers, guarded->hidden.items[i], error))
            return false;
    for (size_t i = 0; i < guarded->read_only.count; i++) {
        const char *path = guarded->read_only.items[i];
        if (!paths_holding(&guarded->hidden, path) && !covers_freeze(covers, path, error))
            return false;
    }
    return true;
}

void guarded_free(struct guarded *guarded)
{
    paths_free(&guarded->hidden);
    paths_free(&guarded->read_only);
    paths_free(&guarded->pinned);
}

/* The owner of a folder can give itself the permission. */
static bool can_write_dir(const char *dir)
{
    struct stat status;
    struct statvfs mount;
    return stat(dir, &status) == 0 && statvfs(dir, &mount) == 0 && !(mount.f_flag & ST_RDONLY) &&
           (status.st_uid == geteuid() || access(dir, W_OK) == 0);
}

void guarded_warn_of_policies(const char *const *policies)
{
    for (const char *const *path = policies; path && *path; path++) {
        char given[PATH_MAX], real[PATH_MAX];
        struct stat status;
        if (!realpath(*path, real) || stat(real, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        (void)snprintf(given, sizeof given, "%s", *path);
        const char *dir = dirname(real);
        if (can_write_dir(dir) || (dir = dirname(given), can_write_dir(dir)))
            warn_user("warning: the command can write to %s, so it could change the policy file "
                      "%s if you replace that file during the run; keep policies in "
                      "~/.config/postern, which is read-only in every run",
                      dir, strrchr(*path, '/') + 1);
    }
}
