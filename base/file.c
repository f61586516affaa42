#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* `offset` is negative to read from the descriptor's own position. */
static bool read_to_end(int fd, off_t offset, struct buffer *content, struct error *error)
{
    /* Reserve the whole file and one byte to detect its end, so the buffer never has to grow. */
    struct stat status;
    size_t size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (size && size < buffer_room(content) && !buffer_reserve(content, size + 1))
        return error_memory(error);
    for (;;) {
        size_t spare = content->capacity - content->end;
        size_t count = size_min(spare ? spare : 4096, buffer_room(content));
        char beyond;
        char *space = count ? buffer_reserve(content, count) : &beyond;
        if (!space)
            return error_memory(error);
        size_t wanted = count ? count : 1;
        ssize_t got = offset < 0 ? read(fd, space, wanted) : pread(fd, space, wanted, offset);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return error_system(error, "cannot read");
        if (got == 0)
            return true;
        if (count == 0)
            return error_set(error, "larger than the limit of %u bytes", content->ceiling);
        buffer_commit(content, (size_t)got);
        offset += offset < 0 ? 0 : got;
    }
}

bool file_read_fd(int fd, struct buffer *content, struct error *error)
{
    return read_to_end(fd, -1, content, error);
}

bool blob_read(int fd, struct buffer *content, struct error *error)
{
    return read_to_end(fd, 0, content, error);
}

bool file_read(const char *path, struct buffer *content, struct error *error)
{
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_system(error, "cannot open %s", path);
    return file_read_fd(fd, content, error) || error_prefix(error, "%s", path);
}

bool file_write_fd(int fd, struct text content)
{
    while (content.length) {
        ssize_t written = write(fd, content.data, content.length);
        if (written < 0 && errno != EINTR)
            return false;
        content = text_skip(content, written < 0 ? 0 : (size_t)written);
    }
    return true;
}

bool file_replace(const char *path, struct text content, mode_t mode, bool durable,
                  struct error *error)
{
    char temporary[PATH_MAX];
    if (snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= (int)sizeof temporary)
        return error_set(error, "cannot write %s: the path is too long", path);
    CLEANUP(fd_close) int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot write %s", path);
    if (fchmod(fd, mode) == 0 && file_write_fd(fd, content) && (!durable || fsync(fd) == 0) &&
        rename(temporary, path) == 0)
        return true;
    error_system(error, "cannot write %s", path);
    unlink(temporary);
    return false;
}

bool file_lock(int fd, int operation)
{
    for (int tries = 0; flock(fd, operation | LOCK_NB) != 0; tries++) {
        if (errno != EWOULDBLOCK || tries == 200)
            return false;
        usleep(10000);
    }
    return true;
}

bool dir_make(const char *path, mode_t mode, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) || error_set(error, "%s is not a folder", path);
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s", path) >= (int)sizeof partial)
        return error_set(error, "cannot make the folder %s: the path is too long", path);
    for (size_t i = 1, length = strlen(path); i <= length; i++) {
        if (path[i] != '/' && path[i] != '\0')
            continue;
        partial[i] = '\0';
        if (mkdir(partial, mode) != 0 && errno != EEXIST)
            return error_system(error, "cannot make the folder %s", partial);
        partial[i] = path[i];
    }
    return true;
}

int blob_make(struct text content, struct error *error)
{
    CLEANUP(fd_close) int fd = memfd_create("postern", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && file_write_fd(fd, content) &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0)
        return fd_take(&fd);
    error_system(error, "cannot make a memory file");
    return -1;
}

bool blob_map(int fd, struct text *content, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_system(error, "cannot read a memory file");
    size_t size = (size_t)status.st_size;
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        return error_system(error, "cannot map a memory file");
    *content = (struct text){data, size};
    return true;
}

void blob_unmap(struct text *content)
{
    if (content->length)
        munmap((void *)content->data, content->length);
    *content = (struct text){0};
}
