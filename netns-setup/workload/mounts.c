#include "netns-setup/workload/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MEMORY_FOLDER_SIZE "256m"

bool mounts_make_private(struct error *error)
{
    return syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 ||
           error_system(error, "cannot make the sandbox's mounts private");
}

bool mount_proc(struct error *error)
{
    /* In a user namespace the kernel wants the same handling of access times as the host has. */
    struct statvfs host = {0};
    (void)statvfs("/proc", &host);
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    flags |= host.f_flag & ST_NODIRATIME ? MS_NODIRATIME : 0;
    if (!(host.f_flag & ST_RELATIME))
        flags |= host.f_flag & ST_NOATIME ? MS_NOATIME : MS_STRICTATIME;
    if (syscall(SYS_mount, "proc", "/proc", "proc", flags, NULL) == 0)
        return true;
    error_system(error, "cannot mount a /proc for the sandbox");
    return error_remedy(error, "the kernel refuses while parts of /proc are covered, so in a "
                               "container use --security-opt systempaths=unconfined (Docker) or "
                               "unmask=ALL (Podman), and do not nest 'postern run' as root");
}

bool mount_memory(const char *path, const struct stat *like, struct error *error)
{
    char options[64];
    (void)snprintf(options, sizeof options, "size=" MEMORY_FOLDER_SIZE ",mode=%o",
                   like->st_mode & 07777);
    if (syscall(SYS_mount, "tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) != 0)
        return error_system(error, "cannot cover %s", path);
    /* With one id mapped, there is no other owner to give it (EINVAL). */
    return chown(path, like->st_uid, like->st_gid) == 0 || errno == EINVAL ||
           error_system(error, "cannot set the owner of the sandbox's %s", path);
}

int mount_copy(int folder, const char *path)
{
    return (int)syscall(SYS_open_tree, folder, path,
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
}

bool mount_attach(int copy, int folder, const char *path)
{
    return syscall(SYS_move_mount, copy, "", folder, path, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

bool mount_change(int folder, const char *path, uint64_t set, uint64_t clear, bool and_below)
{
    struct mount_attr change = {.attr_set = set, .attr_clr = clear};
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | (and_below ? AT_RECURSIVE : 0);
    return syscall(SYS_mount_setattr, folder, path, flags, &change, sizeof change) == 0;
}

bool mount_read_only(const char *source, const char *target)
{
    CLEANUP(fd_close) int copy = mount_copy(AT_FDCWD, source);
    return copy >= 0 && mount_change(copy, "", MOUNT_ATTR_RDONLY, 0, true) &&
           mount_attach(copy, AT_FDCWD, target);
}

/* All zero if there is no such path. */
static struct statx mount_status(const char *path)
{
    struct statx status;
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    return statx(AT_FDCWD, path, flags, STATX_MNT_ID, &status) == 0 ? status : (struct statx){0};
}

uint64_t mount_id(const char *path)
{
    return mount_status(path).stx_mnt_id;
}

bool mount_is_at(const char *path)
{
    return mount_status(path).stx_attributes & STATX_ATTR_MOUNT_ROOT;
}
