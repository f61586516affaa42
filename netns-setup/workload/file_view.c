/*
 * Every source is cloned first, while the host's files are visible. Then the whole tree is made
 * read-only, and the clones are attached, parents before children. A command may have written the
 * folders on the way to a source or a mount point, so no symbolic link is followed to either.
 */
#include "netns-setup/workload/file_view.h"

#include "base/file.h"
#include "netns-setup/workload/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int open_no_links(const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .mode = flags & O_CREAT ? 0666 : 0,
                           .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

static bool comes_after(const struct view_mount *a, const struct view_mount *b)
{
    int order = strcmp(a->path, b->path);
    return order ? order > 0 : a->kind > b->kind;
}

/* Keeps the list in the order of mounting. */
void file_view_add(struct file_view *view, enum view_kind kind, const char *path,
                   const char *source)
{
    struct view_mount added = {kind, strdup(path), strdup(source ? source : path)};
    struct view_mount *mounts = reallocarray(view->mounts, view->count + 1, sizeof *mounts);
    view->mounts = mounts ? mounts : view->mounts;
    if (!mounts || !added.path || !added.source) {
        free(added.path);
        free(added.source);
        view->failed = true;
        return;
    }
    size_t at = view->count++;
    for (; at > 0 && comes_after(&mounts[at - 1], &added); at--)
        mounts[at] = mounts[at - 1];
    mounts[at] = added;
}

const struct view_mount *file_view_find(const struct file_view *view, const char *path)
{
    for (size_t i = view->count; i-- > 0;) {
        const struct view_mount *mount = &view->mounts[i];
        if (mount->kind != VIEW_LINK && mount->kind != VIEW_FILE && path_within(path, mount->path))
            return mount;
    }
    return NULL;
}

void file_view_free(struct file_view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        free(view->mounts[i].path);
        free(view->mounts[i].source);
    }
    free(view->mounts);
    path_list_free(&view->pinned);
    *view = (struct file_view){0};
}

/* Returns a detached mount, or -1. */
static int make_tmpfs(const char *mode)
{
    CLEANUP(fd_close) int context = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "mode", mode, 0) != 0 ||
        syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC,
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

static bool give_to(const struct workload_user *user, int dir, const char *name)
{
    return fchownat(dir, name, user->uid, user->gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
}

/* Sets *tree to a detached mount, unless the kind needs none. */
static bool prepare_source(const struct view_mount *mount, const struct workload_user *user,
                           int *tree)
{
    if (mount->kind == VIEW_LINK || mount->kind == VIEW_FILE)
        return true;
    if (mount->kind == VIEW_TEMPORARY)
        return (*tree = make_tmpfs("1777")) >= 0;
    if (mount->kind == VIEW_EMPTY)
        return (*tree = make_tmpfs("700")) >= 0 && give_to(user, *tree, "");
    CLEANUP(fd_close) int source = open_no_links(mount->source, O_PATH);
    bool writable = mount->kind == VIEW_WRITE || mount->kind == VIEW_PRIVATE;
    return source >= 0 && (*tree = mount_clone(source, "")) >= 0 &&
           (writable || mount_change(*tree, "", MOUNT_ATTR_RDONLY, 0, true));
}

/* Opens the folder that holds `path`, and makes the folders on the way that are missing. */
static int open_parent(const char *path, const struct workload_user *user)
{
    CLEANUP(fd_close) int dir = open("/", O_PATH | O_CLOEXEC);
    for (struct text rest = text_of(path + 1); dir >= 0 && text_has(rest, '/');) {
        char name[NAME_MAX + 1];
        struct text part = text_split(&rest, '/');
        (void)snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENTS(part));
        if (mkdirat(dir, name, 0755) == 0 && !give_to(user, dir, name))
            return -1;
        int next = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        fd_close(&dir);
        dir = next;
    }
    return fd_take(&dir);
}

/* Makes the entry `name` unless it exists. */
static bool make_entry(const struct view_mount *mount, int tree, int dir, const char *name,
                       const struct workload_user *user)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = ELOOP;
        return tree < 0 || !S_ISLNK(status.st_mode);
    }
    if (mount->kind == VIEW_LINK)
        return symlinkat(mount->source, dir, name) == 0;
    if (tree >= 0 && fstat(tree, &status) == 0 && S_ISDIR(status.st_mode))
        return mkdirat(dir, name, 0755) == 0 && give_to(user, dir, name);
    CLEANUP(fd_close) int file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return file >= 0 && give_to(user, file, "") &&
           (mount->kind != VIEW_FILE || file_write_fd(file, text_of(mount->source)));
}

static bool attach(const struct view_mount *mount, int tree, const struct workload_user *user)
{
    const char *name = strrchr(mount->path, '/') + 1;
    CLEANUP(fd_close) int dir = open_parent(mount->path, user);
    return dir >= 0 && make_entry(mount, tree, dir, name, user) &&
           (tree < 0 || mount_attach(tree, dir, name));
}

static bool mount_all(const struct file_view *view, int *trees, const struct workload_user *user,
                      struct error *error)
{
    for (size_t i = 0; i < view->count; i++) {
        trees[i] = -1;
        if (!prepare_source(&view->mounts[i], user, &trees[i]))
            return error_system(error, "cannot prepare %s for the sandbox", view->mounts[i].path);
    }
    if (!mount_change(AT_FDCWD, "/", MOUNT_ATTR_RDONLY, 0, true))
        return error_system(error, "cannot make the system read-only");
    for (size_t i = 0; i < view->count; i++) {
        if (!attach(&view->mounts[i], trees[i], user))
            return error_system(error, "cannot mount %s in the sandbox", view->mounts[i].path);
        fd_close(&trees[i]);
    }
    return true;
}

bool file_view_mount(const struct file_view *view, const struct workload_user *user,
                     struct error *error)
{
    int *trees = calloc(view->count + 1, sizeof *trees);
    bool mounted = trees ? mount_all(view, trees, user, error) : error_memory(error);
    free(trees);
    return mounted;
}
