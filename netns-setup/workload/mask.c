#include "netns-setup/workload/mask.h"

#include "base/file.h"
#include "netns-setup/workload/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool mask_make_dir(struct error *error)
{
    const struct stat model = {.st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid()};
    if (!dir_make(WORKLOAD_FOLDER, 0755, error) || !mount_tmpfs(WORKLOAD_FOLDER, &model, error))
        return false;
    return (mknod(EMPTY_FILE, S_IFREG, 0) == 0 && mkdir(EMPTY_DIR, 0555) == 0) ||
           error_system(error, "cannot fill " WORKLOAD_FOLDER);
}

bool mask_seal_dir(struct error *error)
{
    return mount_change(AT_FDCWD, WORKLOAD_FOLDER, MOUNT_ATTR_RDONLY, 0, false) ||
           error_system(error, "cannot make " WORKLOAD_FOLDER " read-only");
}

bool mask_write_file(const char *name, struct text content, struct error *error)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, WORKLOAD_FOLDER "/%s", name);
    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return (fd >= 0 && file_write_fd(fd, content)) || error_system(error, "cannot write %s", path);
}

/* A path that init cannot reach needs no mask, since the workload cannot reach it either. */
static bool is_unreachable(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == EACCES;
}

static bool mask_add(struct masks *masks, const char *source, const char *target,
                     struct error *error)
{
    struct stat status;
    if (lstat(target, &status) != 0 || !mount_read_only(source, target))
        return is_unreachable() || error_system(error, "cannot mount over %s", target);
    path_list_add(&masks->sources, "%s", source);
    path_list_add(&masks->targets, "%s", target);
    return (!masks->sources.failed && !masks->targets.failed) || error_memory(error);
}

bool mask_replace(struct masks *masks, const char *name, const char *target, struct error *error)
{
    char source[PATH_MAX], real[PATH_MAX];
    (void)snprintf(source, sizeof source, WORKLOAD_FOLDER "/%s", name);
    /*
     * Mask a symbolic link as well as its target: it may point into the host's /run, or change
     * later.
     */
    if (realpath(target, real) && strcmp(real, target) != 0 && !path_within(real, "/dev") &&
        !mask_add(masks, source, real, error))
        return false;
    return mask_add(masks, source, target, error);
}

bool mask_hide(struct masks *masks, const char *target, struct error *error)
{
    struct stat status;
    /* The sandbox's own /run already hides the host's folder of that name. */
    if (path_within(target, WORKLOAD_FOLDER))
        return true;
    bool dir = lstat(target, &status) == 0 && S_ISDIR(status.st_mode);
    return mask_add(masks, dir ? EMPTY_DIR : EMPTY_FILE, target, error);
}

bool mask_read_only(struct masks *masks, const char *target, struct error *error)
{
    return mask_add(masks, target, target, error);
}

bool mask_renew(const struct masks *masks)
{
    bool complete = true;
    for (size_t i = 0; i < masks->targets.count; i++) {
        const char *target = masks->targets.items[i];
        if (!mount_is_at(target) && !mount_read_only(masks->sources.items[i], target))
            complete = false;
    }
    return complete;
}

static bool mount_placeholder(int tree, const char *path, struct error *error)
{
    struct stat status;
    if (fstatat(tree, path + 1, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return is_unreachable() || error_system(error, "cannot protect %s from renaming", path);
    const char *source = S_ISDIR(status.st_mode) ? EMPTY_DIR : EMPTY_FILE;
    CLEANUP(fd_close) int empty = mount_clone(AT_FDCWD, source);
    return (empty >= 0 && mount_attach(empty, tree, path + 1)) ||
           error_system(error, "cannot protect %s from renaming", path);
}

/*
 * The kernel refuses to rename or remove a path that is a mount point anywhere in the caller's
 * namespace. Visible mounts would make rename and link fail across them (EXDEV). So the mounts are
 * made in a clone of the whole tree, which pivot_root puts underneath the real root, where no path
 * reaches it.
 */
bool mask_prevent_rename(const struct path_list *paths, struct error *error)
{
    if (!paths->count)
        return true;
    CLEANUP(fd_close) int root = open("/", O_PATH | O_CLOEXEC);
    CLEANUP(fd_close) int tree = mount_clone(AT_FDCWD, "/");
    if (root < 0 || tree < 0 || !mount_attach(tree, AT_FDCWD, EMPTY_DIR) ||
        syscall(SYS_pivot_root, EMPTY_DIR, EMPTY_DIR) != 0 ||
        chroot(descriptor_path(root).text) != 0)
        return error_system(error, "cannot protect the folders above the log and the policy");
    for (size_t i = 0; i < paths->count; i++)
        if (!path_within(paths->items[i], "/proc") &&
            !mount_placeholder(tree, paths->items[i], error))
            return false;
    return true;
}
