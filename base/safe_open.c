#include "base/safe_open.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define LINKS_MAX 40 /* as in the kernel */
/* Inside a user namespace, the real root's files appear to have this owner. */
#define UID_UNMAPPED 65534
#define FOREIGN_LINK ENOLINK

/* Opens each component from its parent's descriptor, so that no check can be raced. */
struct path_walk {
    mode_t mode;
    int links;
};

/* NOLINTBEGIN(misc-no-recursion): bounded by LINKS_MAX */
static int walk_path(struct path_walk *walk, int from, struct text path, int flags);

static int fail(int number)
{
    errno = number;
    return -1;
}

static int walk_foreign(struct path_walk *walk, int folder, struct text target, uid_t owner,
                        int flags)
{
    CLEANUP(fd_close) int found = walk_path(walk, folder, target, O_PATH | O_CLOEXEC);
    struct stat status;
    if (found < 0 || fstat(found, &status) != 0 || status.st_uid != owner)
        return fail(FOREIGN_LINK);
    char again[32];
    (void)snprintf(again, sizeof again, "/proc/self/fd/%d", found);
    return open(again, flags, walk->mode);
}

static int walk_step(struct path_walk *walk, int folder, const char *name, int flags)
{
    CLEANUP(fd_close) int link = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (link < 0 || fstat(link, &status) != 0 || !S_ISLNK(status.st_mode))
        return openat(folder, name, flags | O_NOFOLLOW, walk->mode);
    if (++walk->links > LINKS_MAX)
        return fail(ELOOP);
    char bytes[PATH_MAX];
    ssize_t length = readlinkat(link, "", bytes, sizeof bytes);
    struct statfs filesystem;
    if (length < 0 || fstatfs(link, &filesystem) != 0)
        return -1;
    struct text target = {bytes, (size_t)length};
    if (status.st_uid != 0)
        return walk_foreign(walk, folder, target, status.st_uid, flags);
    /* Only the kernel can follow /proc/self/fd/N to a pipe. */
    if (filesystem.f_type == PROC_SUPER_MAGIC)
        return openat(folder, name, flags, walk->mode);
    return walk_path(walk, folder, target, flags);
}

static int walk_path(struct path_walk *walk, int from, struct text path, int flags)
{
    const int folder_flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    CLEANUP(fd_close)
    int folder = openat(from, text_starts(path, TEXT("/")) ? "/" : ".", folder_flags);
    while (folder >= 0) {
        bool last = !text_has(path, '/');
        struct text part = text_split(&path, '/');
        char name[NAME_MAX + 1] = ".";
        if (part.length > NAME_MAX)
            return fail(ENAMETOOLONG);
        if (part.length)
            (void)snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENTS(part));
        if (last)
            return walk_step(walk, folder, name, flags);
        CLEANUP(fd_close) int above = fd_take(&folder);
        folder = walk_step(walk, above, name, folder_flags);
    }
    return -1;
}
/* NOLINTEND(misc-no-recursion) */

int safe_open(const char *path, int flags, mode_t mode, struct error *error)
{
    flags |= O_CLOEXEC | O_NOCTTY;
    int fd = geteuid() == 0 && path[0]
                 ? walk_path(&(struct path_walk){.mode = mode}, AT_FDCWD, text_of(path), flags)
                 : open(path, flags, mode);
    if (fd < 0 && errno == FOREIGN_LINK)
        error_set(error,
                  "%s goes through another user's symbolic link, to something that is not that "
                  "user's; name the file itself",
                  path);
    else if (fd < 0)
        error_system(error, "cannot open %s", path);
    return fd;
}

bool safe_open_is_foreign(const char *path)
{
    if (geteuid() != 0)
        return false;
    for (struct text rest = text_of(path); rest.length;) {
        struct text part = text_split(&rest, '/');
        char so_far[PATH_MAX];
        struct stat status;
        (void)snprintf(so_far, sizeof so_far, "%.*s", (int)(part.data + part.length - path), path);
        if (lstat(so_far, &status) == 0 && status.st_uid != 0 && status.st_uid != UID_UNMAPPED)
            return true;
    }
    return false;
}
