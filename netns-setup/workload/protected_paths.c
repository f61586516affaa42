#include "netns-setup/workload/protected_paths.h"

#include "netns-setup/workload/file_view.h"
#include "netns-setup/workload/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Sets *found unless `path` is a pipe, a device or a deleted file, which a mask cannot protect. */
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

static bool find_hidden(struct protected_paths *protected, const char *path,
                        const struct mount_table *table, struct error *error)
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
    mount_table_add_aliases(table, real, &protected->hidden);
    path_list_add_components(&protected->ancestors, path);
    return true;
}

static bool find_read_only(struct protected_paths *protected, const char *path, uid_t uid,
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
    mount_table_add_aliases(table, real, &protected->read_only);
    path_list_add_components(&protected->ancestors, path);
    return true;
}

/*
 * Returns the folder's paths, and creates the one in effect. An overridden default is not created,
 * unless it is in the home of another user, whose XDG variables are unknown.
 */
static struct path_list dir_paths(const struct workload_dir *dir, const struct workload_user *user)
{
    struct path_list paths = {0};
    if (dir->path)
        path_list_add(&paths, "%s", dir->path);
    if (dir->at_home && user->home && user->home[0] == '/')
        path_list_add(&paths, "%s/%s", user->home, dir->at_home);
    for (size_t i = 0; i < paths.count && (i == 0 || user->other_user); i++)
        user_make_dir(user, paths.items[i]);
    return paths;
}

bool protected_paths_find(struct protected_paths *protected, const struct workload_spec *spec,
                          const struct workload_user *user, const struct mount_table *table,
                          struct error *error)
{
    CLEANUP(path_list_free) struct path_list hidden = dir_paths(&spec->hidden_dir, user);
    CLEANUP(path_list_free) struct path_list read_only = dir_paths(&spec->read_only_dir, user);
    if (hidden.failed || read_only.failed)
        return error_memory(error);
    for (size_t i = 0; i < hidden.count; i++)
        if (!find_hidden(protected, hidden.items[i], table, error))
            return false;
    for (size_t i = 0; i < read_only.count; i++) {
        const char *path = read_only.items[i];
        /* The folder could not be created, so keep the command from removing the obstacle. */
        if (access(path, F_OK) != 0)
            path_list_add_components(&protected->ancestors, path);
        else if (!find_read_only(protected, path, user->uid, table, error))
            return false;
    }
    for (const char *const *path = spec->hidden; path && *path; path++)
        if (!find_hidden(protected, *path, table, error))
            return false;
    for (const char *const *path = spec->read_only; path && *path; path++)
        if (!find_read_only(protected, *path, user->uid, table, error))
            return false;
    protected->has_view = spec->view != NULL;
    for (size_t i = 0; spec->view && i < spec->view->pinned.count; i++)
        path_list_add(&protected->ancestors, "%s", spec->view->pinned.items[i]);
    path_list_sort(&protected->hidden);
    path_list_sort(&protected->read_only);
    path_list_sort(&protected->ancestors);
    return !(protected->hidden.failed || protected->read_only.failed ||
             protected->ancestors.failed) ||
           error_memory(error);
}

bool protected_paths_mask(const struct protected_paths *protected, struct masks *masks,
                          struct error *error)
{
    /* Hiding comes first, so that nothing is mounted inside what is hidden. */
    for (size_t i = protected->hidden.count; i-- > 0;)
        if (!mask_hide(masks, protected->hidden.items[i], error))
            return false;
    for (size_t i = 0; i < protected->read_only.count; i++) {
        const char *path = protected->read_only.items[i];
        if (!path_list_containing(&protected->hidden, path) && !mask_read_only(masks, path, error))
            return false;
    }
    return true;
}

void protected_paths_free(struct protected_paths *protected)
{
    path_list_free(&protected->hidden);
    path_list_free(&protected->read_only);
    path_list_free(&protected->ancestors);
}

/* The owner of a folder can give itself the permission. */
static bool can_write_dir(const char *dir)
{
    struct stat status;
    struct statvfs mount;
    return stat(dir, &status) == 0 && statvfs(dir, &mount) == 0 && !(mount.f_flag & ST_RDONLY) &&
           (status.st_uid == geteuid() || access(dir, W_OK) == 0);
}

void protected_paths_warn_of_policies(const char *const *policies)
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

/* Any other socket, even a connected TCP one, can be reconnected in the host's namespace. */
static bool is_connected_unix_stream(int fd)
{
    struct sockaddr_storage peer = {0};
    socklen_t peer_size = sizeof peer;
    int type;
    socklen_t type_size = sizeof type;
    return getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 &&
           peer.ss_family == AF_UNIX &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type != SOCK_DGRAM;
}

/* The command could reopen /proc/self/fd/N for writing, on the mount where N was opened. */
static bool reopen_read_only(int fd, const char *path, struct error *error)
{
    CLEANUP(fd_close) int copy = mount_clone(AT_FDCWD, path);
    if (copy < 0 || !mount_change(copy, "", MOUNT_ATTR_RDONLY, 0, false))
        return error_system(error, "cannot protect %s", path);
    CLEANUP(fd_close) int again = open(descriptor_path(copy).text, O_RDONLY | O_CLOEXEC);
    return (again >= 0 && lseek(again, lseek(fd, 0, SEEK_CUR), SEEK_SET) >= 0 &&
            dup2(again, fd) == fd) ||
           error_system(error, "cannot open %s again", path);
}

static bool check_file_stream(int fd, const struct protected_paths *protected, struct error *error)
{
    char path[PATH_MAX] = "";
    if (readlink(descriptor_path(fd).text, path, sizeof path - 1) < 0)
        return error_system(error, "cannot tell which file it is");
    const char *hidden = path_list_containing(&protected->hidden, path);
    if (hidden && strcmp(hidden, path) == 0)
        return error_set(error, "it is %s, which the command must not read; redirect it", path);
    /* A descriptor that the caller opened for writing is passed on as it is. */
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return true;
    return !(hidden || protected->has_view || path_list_containing(&protected->read_only, path)) ||
           reopen_read_only(fd, path, error);
}

static bool check_stream(int fd, const struct protected_paths *protected, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_system(error, "cannot examine it");
    if (S_ISDIR(status.st_mode))
        return error_set(error, "it is a folder, through which hidden files could be opened by the "
                                "command; redirect it to a file or to /dev/null");
    if (S_ISSOCK(status.st_mode) && !is_connected_unix_stream(fd))
        return error_set(error, "it is a socket that the command could connect anywhere; put a "
                                "pipe in between, as in 'cat | postern run ... | cat'");
    return !S_ISREG(status.st_mode) || !status.st_nlink || check_file_stream(fd, protected, error);
}

bool protected_paths_check_stdio(const struct protected_paths *protected, struct error *error)
{
    static const char *const names[] = {"input", "output", "error"};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!check_stream(fd, protected, error))
            return error_prefix(error, "cannot pass on standard %s", names[fd]);
    return true;
}
