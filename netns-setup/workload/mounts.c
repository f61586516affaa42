#include "netns-setup/workload/mounts.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOUNT_TABLE_MAX (64 * 1024 * 1024)

#define TMPFS_SIZE "256m"

bool mount_make_private(struct error *error)
{
    return syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 ||
           error_system(error, "cannot make the sandbox's mounts private");
}

bool mount_proc(struct error *error)
{
    /* In a user namespace, the atime flags must match those of the existing /proc. */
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

bool mount_tmpfs(const char *path, const struct stat *model, struct error *error)
{
    char options[64];
    (void)snprintf(options, sizeof options, "size=" TMPFS_SIZE ",mode=%o", model->st_mode & 07777);
    if (syscall(SYS_mount, "tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) != 0)
        return error_system(error, "cannot mount over %s", path);
    /* EINVAL: the owner is not mapped, so the tmpfs stays the user's. */
    return chown(path, model->st_uid, model->st_gid) == 0 || errno == EINVAL ||
           error_system(error, "cannot set the owner of the sandbox's %s", path);
}

bool mount_devpts(const char *path, struct error *error)
{
    const char *options = "mode=600,ptmxmode=666";
    return syscall(SYS_mount, "devpts", path, "devpts", MS_NOSUID | MS_NOEXEC, options) == 0 ||
           error_system(error, "cannot mount the sandbox's own pseudo-terminals on %s", path);
}

int mount_clone(int dir, const char *path)
{
    return (int)syscall(SYS_open_tree, dir, path,
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH |
                            AT_SYMLINK_NOFOLLOW);
}

bool mount_attach(int tree, int dir, const char *path)
{
    return syscall(SYS_move_mount, tree, "", dir, path, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

bool mount_change(int dir, const char *path, uint64_t set, uint64_t clear, bool recursive)
{
    struct mount_attr change = {.attr_set = set, .attr_clr = clear};
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | (recursive ? AT_RECURSIVE : 0);
    return syscall(SYS_mount_setattr, dir, path, flags, &change, sizeof change) == 0;
}

bool mount_read_only(const char *source, const char *target)
{
    CLEANUP(fd_close) int tree = mount_clone(AT_FDCWD, source);
    return tree >= 0 && mount_change(tree, "", MOUNT_ATTR_RDONLY, 0, true) &&
           mount_attach(tree, AT_FDCWD, target);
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

/* The kernel writes a space, tab, newline or backslash as \ooo. */
static char *unescape(char *field)
{
    char *out = field;
    for (const char *in = field; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return field;
}

/* "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE ...", as in proc(5). */
static bool entry_parse(char *line, struct mount_entry *entry)
{
    char *fields[5];
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        fields[i] = strsep(&line, " ");
    char *tail = line ? strstr(line, " - ") : NULL;
    if (!tail)
        return false;
    tail += strlen(" - ");
    entry->device = fields[2];
    entry->root = unescape(fields[3]);
    entry->point = unescape(fields[4]);
    entry->type = strsep(&tail, " ");
    return text_to_number(text_of(fields[0]), UINT64_MAX, &entry->id);
}

bool mount_table_read(struct mount_table *table, struct error *error)
{
    *table = (struct mount_table){.text = BUFFER(MOUNT_TABLE_MAX)};
    if (!file_read("/proc/self/mountinfo", &table->text, error))
        return false;
    char *rest = (char *)buffer_string(&table->text);
    size_t lines = 1;
    for (const char *at = rest; at && *at; at++)
        lines += *at == '\n';
    table->entries = calloc(lines, sizeof *table->entries);
    if (!rest || !table->entries)
        return error_memory(error);
    while (rest && *rest)
        if (!entry_parse(strsep(&rest, "\n"), &table->entries[table->count++]))
            return error_set(error, "cannot understand /proc/self/mountinfo");
    return true;
}

void mount_table_free(struct mount_table *table)
{
    free(table->entries);
    buffer_free(&table->text);
}

bool mount_entry_visible(const struct mount_entry *entry)
{
    return mount_id(entry->point) == entry->id;
}

bool path_is_file(const char *path, const struct stat *file)
{
    struct stat found;
    return stat(path, &found) == 0 && found.st_dev == file->st_dev && found.st_ino == file->st_ino;
}

/* Replaces the folder `from` at the start of `path` by `to`. False if `path` is not in `from`. */
static bool path_move(const char *path, const char *from, const char *to, char moved[PATH_MAX])
{
    const char *rest = path_within(path, from);
    return rest && snprintf(moved, PATH_MAX, "%s%s", *rest && !to[1] ? "" : to, rest) < PATH_MAX;
}

static const struct mount_entry *entry_under(const struct mount_table *table, const char *path)
{
    uint64_t id = mount_id(path);
    for (size_t i = 0; i < table->count; i++)
        if (table->entries[i].id == id)
            return &table->entries[i];
    return NULL;
}

void mount_table_add_aliases(const struct mount_table *table, const char *path,
                             struct path_list *aliases)
{
    path_list_add(aliases, "%s", path);
    const struct mount_entry *own = entry_under(table, path);
    char inner[PATH_MAX], other[PATH_MAX];
    struct stat file;
    if (!own || stat(path, &file) != 0 || !path_move(path, own->point, own->root, inner))
        return;
    for (const struct mount_entry *entry = table->entries; entry < table->entries + table->count;
         entry++) {
        if (entry == own || strcmp(entry->device, own->device) != 0)
            continue;
        if (path_move(inner, entry->root, entry->point, other) && path_is_file(other, &file))
            path_list_add(aliases, "%s", other);
        else if (path_within(entry->root, inner) && mount_entry_visible(entry))
            path_list_add(aliases, "%s", entry->point);
    }
}
