#include "supervisor/files/tree.h"

#include "base/file.h"
#include "netns-setup/workload/file_view.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct path path_in(const char *dir, const char *name)
{
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", dir, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

bool tree_exists(const char *path)
{
    CLEANUP(fd_close) int fd = open_no_links(path, O_PATH | O_NOFOLLOW);
    return fd >= 0;
}

static int open_regular(const char *path, struct stat *status)
{
    CLEANUP(fd_close) int fd = open_no_links(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, status) != 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status->st_mode) ? fd_take(&fd) : -1;
}

bool tree_read(const char *path, struct buffer *content)
{
    struct stat status;
    struct error error;
    CLEANUP(fd_close) int fd = open_regular(path, &status);
    if (fd < 0)
        return false;
    errno = EFBIG;
    return (size_t)status.st_size <= buffer_room(content) && file_read_fd(fd, content, &error);
}

struct path tree_read_line(const char *path)
{
    struct path line = {""};
    CLEANUP(buffer_free) struct buffer content = BUFFER(PATH_MAX - 1);
    if (tree_read(path, &content)) {
        struct text rest = buffer_text(&content);
        struct text first = text_trim(text_split(&rest, '\n'));
        (void)snprintf(line.text, sizeof line.text, "%.*s", TEXT_ARGUMENTS(first));
    }
    return line;
}

bool tree_append(const char *path, struct text content)
{
    CLEANUP(fd_close) int fd = open_no_links(path, O_WRONLY | O_CREAT | O_APPEND);
    return fd >= 0 && file_write_fd(fd, content);
}

static void fts_cleanup(FTS **walk)
{
    int number = errno;
    if (*walk)
        fts_close(*walk);
    errno = number;
}

static FTS *fts_start(const char *top)
{
    return fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
}

bool tree_walk(const char *top, tree_visitor *visit, void *context)
{
    if (!tree_exists(top))
        return true;
    CLEANUP(fts_cleanup) FTS *walk = fts_start(top);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        int kind = entry->fts_info;
        if ((kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS) && entry->fts_errno != ENOENT) {
            errno = entry->fts_errno;
            return false;
        }
        if ((kind == FTS_D || kind == FTS_F) &&
            !visit(entry->fts_path, entry->fts_path + strlen(top), kind == FTS_D, context))
            return false;
    }
    return walk && errno == 0;
}

/* git compares the time of its index with those of the files, so the time is kept. */
static bool copy_file(const char *from, const char *to)
{
    struct stat status;
    CLEANUP(fd_close) int source = open_regular(from, &status);
    CLEANUP(fd_close) int copy = source < 0 ? -1 : open_no_links(to, O_WRONLY | O_CREAT | O_EXCL);
    if (copy < 0)
        return false;
    ssize_t sent;
    while ((sent = sendfile(copy, source, NULL, INT_MAX)) > 0)
        continue;
    return sent == 0 && fchmod(copy, (status.st_mode & 0777) | 0600) == 0 &&
           futimens(copy, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}

static bool copy_entry(const char *path, const char *below, bool is_dir, void *to)
{
    struct path target = path_in(to, below + (*below != '\0'));
    if (is_dir)
        return mkdir(target.text, 0777) == 0;
    return copy_file(path, *below ? target.text : to);
}

bool tree_copy(const char *from, const char *to)
{
    return tree_walk(from, copy_entry, (void *)to);
}

bool tree_link(const char *from, const char *to)
{
    struct stat status;
    CLEANUP(fd_close) int fd = open_regular(from, &status);
    return fd >= 0 &&
           (linkat(AT_FDCWD, descriptor_path(fd).text, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0 ||
            copy_file(from, to));
}

void tree_permit(int dir, const char *name, const struct stat *status, mode_t wanted)
{
    bool permitted UNUSED =
        (status->st_mode & wanted) == wanted ||
        fchmodat(dir, name, (status->st_mode & 07777) | wanted, AT_SYMLINK_NOFOLLOW) == 0;
}

void tree_remove(const char *top)
{
    CLEANUP(fts_cleanup) FTS *walk = fts_start(top);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_D)
            (void)remove(entry->fts_path);
        else
            tree_permit(AT_FDCWD, entry->fts_path, entry->fts_statp, S_IRWXU);
    }
}

struct identity tree_identity(const char *path)
{
    struct identity identity = {""};
    struct statx status = {0};
    CLEANUP(fd_close) int fd = open_no_links(path, O_PATH | O_NOFOLLOW);
    if (fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) == 0)
        (void)snprintf(identity.text, sizeof identity.text, "%llu-%lld.%u", status.stx_ino,
                       status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
    return identity;
}
