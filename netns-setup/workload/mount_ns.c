/*
 * All paths are resolved first, while the host's files are still visible, and masked afterwards.
 * The workload has no CAP_SYS_ADMIN over these mounts. If it makes a mount namespace of its own,
 * the kernel locks the mounts together (mount_namespaces(7)).
 */
#include "netns-setup/workload/mount_ns.h"

#include "base/file.h"
#include "netns-setup/workload/exec_spec.h"
#include "netns-setup/workload/file_view.h"
#include "netns-setup/workload/host_sockets.h"
#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/protected_paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define RUN "/run"
#define SSH_CONFIG_MAX (1024 * 1024)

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
    /* A bind mount of /dev/ptmx alone cannot find its devpts instance. */
    {"/dev/pts/ptmx", "/dev/ptmx"},
};

static bool is_kernel_filesystem(const char *type)
{
    for (size_t i = 0; i < ARRAY_LENGTH(kernel_filesystems); i++)
        if (strcmp(type, kernel_filesystems[i]) == 0)
            return true;
    return false;
}

static bool read_only_filesystems(const struct mount_table *table, struct error *error)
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

/* Every folder and writable file at the top of /proc, except the processes' own. */
static bool read_only_proc(struct error *error)
{
    CLEANUP(path_list_free) struct path_list entries = {0};
    path_list_add_matches(&entries, "/proc", "[!0-9]*");
    if (entries.failed)
        return error_memory(error);
    for (size_t i = 0; i < entries.count; i++) {
        const char *path = entries.items[i];
        struct stat status;
        if (lstat(path, &status) != 0)
            return error_system(error, "cannot examine %s", path);
        bool writable =
            S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && (status.st_mode & 0222));
        if (writable && !mount_read_only(path, path))
            return error_system(error, "cannot make %s read-only", path);
    }
    return true;
}

/* Sets nodev on every mount, since a chroot or a container image may also hold a disk's node. */
static bool disable_devices(struct error *error)
{
    if (!mount_change(AT_FDCWD, "/", MOUNT_ATTR_NODEV, 0, true))
        return error_system(error, "cannot disable devices for uid 0");
    if (mount_is_at("/dev/pts") && !mount_change(AT_FDCWD, "/dev/pts", 0, MOUNT_ATTR_NODEV, false))
        return error_system(error, "cannot keep /dev/pts");
    for (size_t i = 0; i < ARRAY_LENGTH(harmless_devices); i++) {
        CLEANUP(fd_close) int copy = mount_clone(AT_FDCWD, harmless_devices[i].source);
        bool kept = copy >= 0 &&
                    mount_change(copy, "", MOUNT_ATTR_RDONLY, MOUNT_ATTR_NODEV, false) &&
                    mount_attach(copy, AT_FDCWD, harmless_devices[i].target);
        if (!kept && errno != ENOENT)
            return error_system(error, "cannot keep %s", harmless_devices[i].target);
    }
    return true;
}

/* Uid 0 owns the disks and the kernel's settings, so it needs no capability to write to them. */
static bool make_kernel_read_only(const struct mount_table *table, struct error *error)
{
    return read_only_filesystems(table, error) && read_only_proc(error) && disable_devices(error);
}

/* Returns a detached mount of the first standard stream that is a terminal, or -1. */
static int clone_own_terminal(void)
{
    char path[PATH_MAX];
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ttyname_r(fd, path, sizeof path) == 0)
            return mount_clone(AT_FDCWD, path);
    return -1;
}

static bool is_devpts_folder(const char *path)
{
    CLEANUP(fd_close) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs status;
    return dir >= 0 && fstatfs(dir, &status) == 0 && status.f_type == DEVPTS_SUPER_MAGIC;
}

/* The run's terminal is not in the new devpts, so ttyname() is given /dev/console to find. */
static bool hide_other_terminals(const struct mount_table *table, struct error *error)
{
    CLEANUP(fd_close) int own = clone_own_terminal();
    for (size_t i = 0; i < table->count; i++) {
        const struct mount_entry *entry = &table->entries[i];
        if (strcmp(entry->type, "devpts") == 0 && is_devpts_folder(entry->point) &&
            !mount_devpts(entry->point, error))
            return false;
    }
    CLEANUP(fd_close) int multiplexer = mount_clone(AT_FDCWD, "/dev/pts/ptmx");
    if ((multiplexer < 0 || !mount_attach(multiplexer, AT_FDCWD, "/dev/ptmx")) && errno != ENOENT)
        return error_system(error, "cannot replace /dev/ptmx");
    return own < 0 || mount_attach(own, AT_FDCWD, "/dev/console") || errno == ENOENT ||
           error_system(error, "cannot keep the terminal as /dev/console");
}

/* Removable disks, and programs on NixOS. */
static const char *const kept_run_dirs[] = {RUN "/media", RUN "/wrappers"};

static bool kept(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(kept_run_dirs); i++)
        if (path_within(path, kept_run_dirs[i]))
            return true;
    return false;
}

static bool is_hidden_by_run_dir(const char *path)
{
    const char *rest = path_within(path, RUN);
    return rest && *rest && !kept(path);
}

static bool keep_run_entry(int host, const char *name, struct error *error)
{
    char path[PATH_MAX], target[PATH_MAX] = "";
    (void)snprintf(path, sizeof path, RUN "/%s", name);
    if (readlinkat(host, name, target, sizeof target - 1) > 0)
        return symlink(target, path) == 0 || error_system(error, "cannot make the link %s", path);
    if (!kept(path))
        return true;
    CLEANUP(fd_close) int copy = mount_clone(host, name);
    return (copy >= 0 && mkdir(path, 0755) == 0 && mount_attach(copy, AT_FDCWD, path)) ||
           error_system(error, "cannot keep %s", path);
}

/* Programs expect /run/lock and $XDG_RUNTIME_DIR to exist and to be writable. */
static bool populate_run_dir(const struct workload_user *user, struct error *error)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!dir_make(RUN "/lock", 01777, error))
        return false;
    if (!runtime || !path_within(runtime, RUN "/user") || strstr(runtime, ".."))
        return true;
    return dir_make(runtime, 0755, error) &&
           ((chmod(runtime, 0700) == 0 && chown(runtime, user->uid, user->gid) == 0) ||
            error_system(error, "cannot make the sandbox's %s", runtime));
}

/* Mounts a tmpfs on /run, which keeps only the host's symbolic links and kept_run_dirs. */
static bool replace_run_dir(const struct workload_user *user, struct error *error)
{
    const struct stat model = {.st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid()};
    DIR *host = opendir(RUN);
    if (!host)
        return error_system(error, "cannot open " RUN);
    bool done = mount_tmpfs(RUN, &model, error);
    for (const struct dirent *entry; done && (entry = readdir(host));)
        done = keep_run_entry(dirfd(host), entry->d_name, error);
    closedir(host);
    return done && populate_run_dir(user, error);
}

struct mount_plan {
    struct mount_table table;
    struct protected_paths protected;
    struct host_sockets sockets;
    struct path_list other_procs; /* mounts of the host's procfs outside /proc */
    char cwd[PATH_MAX];
};

static void plan_free(struct mount_plan *plan)
{
    mount_table_free(&plan->table);
    protected_paths_free(&plan->protected);
    host_sockets_free(&plan->sockets);
    path_list_free(&plan->other_procs);
}

static bool find_other_procs(struct mount_plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->table.count; i++) {
        const struct mount_entry *entry = &plan->table.entries[i];
        if (strcmp(entry->type, "proc") == 0 && !path_within(entry->point, "/proc") &&
            mount_entry_visible(entry))
            path_list_add(&plan->other_procs, "%s", entry->point);
    }
    return !plan->other_procs.failed || error_memory(error);
}

/*
 * A JVM keeps a file named by its pid in this folder, and deletes the files of pids that it cannot
 * see. Each run gets a tmpfs there.
 */
static bool find_jvm_dir(struct mount_plan *plan, const struct workload_user *user,
                         struct error *error)
{
    char tmp[PATH_MAX], path[PATH_MAX];
    struct stat status;
    if (!user->name || !realpath("/tmp", tmp))
        return true;
    (void)snprintf(path, sizeof path, "%s/hsperfdata_%s", tmp, user->name);
    user_make_dir(user, path);
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        path_list_add(&plan->sockets.dirs, "%s", path);
    return !plan->sockets.dirs.failed || error_memory(error);
}

/* A mount does not hide anything from a process that is already underneath it. */
static bool check_working_dir(struct mount_plan *plan, struct error *error)
{
    const char *cwd = getcwd(plan->cwd, sizeof plan->cwd);
    if (!cwd) {
        error_system(error, "cannot find the working folder");
        return error_remedy(error, "change to one that exists");
    }
    if (is_hidden_by_run_dir(cwd) || path_within(cwd, "/proc") ||
        path_list_containing(&plan->protected.hidden, cwd) ||
        path_list_containing(&plan->sockets.dirs, cwd) ||
        path_list_containing(&plan->other_procs, cwd))
        return error_set(error,
                         "the working folder, %s, is hidden from the command, since Postern's own "
                         "files or the host's sockets are kept there; change to another",
                         cwd);
    return true;
}

/*
 * If the user cannot search a parent of the working folder, the inherited one is kept. That would
 * lead under the mounts of a view.
 */
static bool enter_working_dir(const char *cwd, bool has_view, struct error *error)
{
    return chdir(cwd) == 0 || (errno == EACCES && !has_view) ||
           error_system(error, "cannot enter the working folder, %s", cwd);
}

static bool mask_host(struct mount_ns *ns, const struct mount_plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->other_procs.count; i++)
        if (!mask_hide(&ns->masks, plan->other_procs.items[i], error))
            return false;
    /* These stay writable, so that the workload can run a tmux or an X server of its own. */
    for (size_t i = plan->sockets.dirs.count; i-- > 0;) {
        const char *path = plan->sockets.dirs.items[i];
        struct stat model;
        if (stat(path, &model) == 0 && !mount_tmpfs(path, &model, error))
            return false;
    }
    for (size_t i = 0; i < plan->sockets.files.count; i++) {
        const char *path = plan->sockets.files.items[i];
        if (!host_sockets_passed_include(&ns->passed, path) && !mask_hide(&ns->masks, path, error))
            return false;
    }
    return true;
}

/*
 * With one uid mapped, root's files appear to belong to nobody, and ssh refuses to include them.
 * They are replaced by copies that the user owns.
 */
static bool copy_ssh_settings(struct mount_ns *ns, struct error *error)
{
    CLEANUP(path_list_free) struct path_list files = {0};
    path_list_add_matches(&files, "", "/etc/ssh/ssh_config.d/*");
    path_list_add_matches(&files, "", "/etc/crypto-policies/back-ends/openssh.config");
    for (size_t i = 0; i < files.count; i++) {
        CLEANUP(buffer_free) struct buffer content = BUFFER(SSH_CONFIG_MAX);
        struct error unreadable;
        char name[32];
        (void)snprintf(name, sizeof name, ".ssh_config.%zu", i);
        if (file_read(files.items[i], &content, &unreadable) &&
            !(mask_write_file(name, buffer_text(&content), error) &&
              mask_replace(&ns->masks, name, files.items[i], error)))
            return false;
    }
    return !files.failed || error_memory(error);
}

bool mount_ns_build(struct mount_ns *ns, const struct workload_spec *spec,
                    const struct workload_user *user, int socket_listing, struct error *error)
{
    CLEANUP(plan_free) struct mount_plan plan = {0};
    const struct mount_table *table = &plan.table;
    bool planned =
        mount_table_read(&plan.table, error) && find_other_procs(&plan, error) &&
        protected_paths_find(&plan.protected, spec, user, table, error) &&
        host_sockets_find(&plan.sockets, socket_listing, user->home, table, error) &&
        find_jvm_dir(&plan, user, error) && check_working_dir(&plan, error) &&
        protected_paths_check_stdio(&plan.protected, error) &&
        host_sockets_clone_passed(&ns->passed, spec->sockets, &plan.protected.hidden, error);
    return planned && (!spec->view || file_view_mount(spec->view, user, error)) &&
           mount_proc(error) && (user->uid != 0 || make_kernel_read_only(table, error)) &&
           (!spec->hides_terminals || hide_other_terminals(table, error)) &&
           replace_run_dir(user, error) && mask_make_dir(error) &&
           protected_paths_mask(&plan.protected, &ns->masks, error) &&
           mask_host(ns, &plan, error) && host_sockets_mount_passed(&ns->passed, error) &&
           (user->maps_all || copy_ssh_settings(ns, error)) &&
           mask_prevent_rename(&plan.protected.ancestors, error) &&
           enter_working_dir(plan.cwd, spec->view, error);
}

bool mount_ns_add_files(struct mount_ns *ns, struct text launch, struct error *error)
{
    const char *name = NULL;
    struct exec_item item;
    for (struct cursor cursor = cursor_over(launch); exec_spec_next(&cursor, &item);) {
        if (item.kind == EXEC_FILE_NAME)
            name = item.value.data;
        if (item.kind == EXEC_FILE_CONTENT && !mask_write_file(name, item.value, error))
            return false;
        if (item.kind == EXEC_FILE_TARGET &&
            !mask_replace(&ns->masks, name, item.value.data, error))
            return false;
    }
    return mask_seal_dir(error);
}
