#include "netns-setup/workload/readonly_kernel.h"

#include "netns-setup/workload/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static const char *const kernel_filesystems[] = {
    "binfmt_misc", "bpf",        "cgroup",    "cgroup2", "configfs", "debugfs",
    "devtmpfs",    "efivarfs",   "fusectl",   "nfsd",    "pstore",   "resctrl",
    "rpc_pipefs",  "securityfs", "selinuxfs", "sysfs",   "tracefs",
};

static const struct {
    const char *source, *target;
} harmless_devices[] = {
    {"/dev/null", "/dev/null"},
    {"/dev/zero", "/dev/zero"},
    {"/dev/full", "/dev/full"},
    {"/dev/random", "/dev/random"},
    {"/dev/urandom", "/dev/urandom"},
    {"/dev/tty", "/dev/tty"},
    /* Mounted by itself, /dev/ptmx could not find the terminals that it makes. */
    {"/dev/pts/ptmx", "/dev/ptmx"},
};

static bool is_kernel_filesystem(const char *type)
{
    for (size_t i = 0; i < ARRAY_LENGTH(kernel_filesystems); i++)
        if (strcmp(type, kernel_filesystems[i]) == 0)
            return true;
    return false;
}

static bool close_filesystems(const struct mount_table *table, struct error *error)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct mount_entry *entry = &table->entries[i];
        bool kernel = is_kernel_filesystem(entry->type) || path_within(entry->point, "/sys") ||
                      strcmp(entry->point, "/dev") == 0;
        if (kernel && mount_entry_visible(entry) &&
            !mount_change(AT_FDCWD, entry->point, MOUNT_ATTR_RDONLY, 0, false))
            return error_system(error, "cannot make %s read-only", entry->point);
    }
    return true;
}

/* All that is not about one process, and that holds anything writable. */
static bool close_proc(struct error *error)
{
    CLEANUP(paths_free) struct paths entries = {0};
    paths_add_matches(&entries, "/proc", "[!0-9]*");
    if (entries.failed)
        return error_memory(error);
    for (size_t i = 0; i < entries.count; i++) {
        const char *path = entries.items[i];
        struct stat status;
        if (lstat(path, &status) != 0)
            return error_system(error, "cannot examine %s", path);
        bool open = S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && (status.st_mode & 0222));
        if (open && !mount_read_only(path, path))
            return error_system(error, "cannot make %s read-only", path);
    }
    return true;
}

/* On every mount, since a chroot or a container's files may hold a node for a disk as well. */
static bool close_devices(struct error *error)
{
    if (!mount_change(AT_FDCWD, "/", MOUNT_ATTR_NODEV, 0, true))
        return error_system(error, "cannot close the devices to uid 0");
    if (mount_is_at("/dev/pts") && !mount_change(AT_FDCWD, "/dev/pts", 0, MOUNT_ATTR_NODEV, false))
        return error_system(error, "cannot keep /dev/pts");
    for (size_t i = 0; i < ARRAY_LENGTH(harmless_devices); i++) {
        CLEANUP(fd_close) int copy = mount_copy(AT_FDCWD, harmless_devices[i].source);
        bool kept = copy >= 0 &&
                    mount_change(copy, "", MOUNT_ATTR_RDONLY, MOUNT_ATTR_NODEV, false) &&
                    mount_attach(copy, AT_FDCWD, harmless_devices[i].target);
        if (!kept && errno != ENOENT)
            return error_system(error, "cannot keep %s", harmless_devices[i].target);
    }
    return true;
}

bool root_guard_apply(const struct mount_table *table, struct error *error)
{
    return close_filesystems(table, error) && close_proc(error) && close_devices(error);
}
