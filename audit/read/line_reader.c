#include "audit/read/line_reader.h"

#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define READ_SIZE (128 * 1024)
#define FOLLOW_PAUSE_US 100000

struct source {
    const char *path;
    int fd;
    gzFile stream; /* owns `fd`. NULL when following, since it waits to fill its buffer. */
    struct buffer pending;
    bool overlong; /* the start of the current line was dropped */
    bool ended, cut_short;
};

static int open_log(const char *path)
{
    if (strcmp(path, "-") == 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

static bool is_gzip_file(int fd)
{
    char magic[2];
    return pread(fd, magic, 2, 0) == 2 && text_equal((struct text){magic, 2}, TEXT("\x1f\x8b"));
}

struct source *source_open(const char *path, bool follow, struct error *error)
{
    CLEANUP(fd_close) int fd = open_log(path);
    if (fd < 0) {
        error_system(error, "cannot open %s", path);
        return NULL;
    }
    bool plain = follow && !is_gzip_file(fd);
    struct source *source = malloc(sizeof *source);
    gzFile stream = source && !plain ? gzdopen(fd, "r") : NULL;
    if (!source || (!plain && !stream)) {
        free(source);
        error_memory(error);
        return NULL;
    }
    *source = (struct source){.path = path,
                              .fd = fd_take(&fd),
                              .stream = stream,
                              .pending = BUFFER(SOURCE_LINE_MAX + READ_SIZE)};
    return source;
}

void source_close(struct source **source)
{
    if (!*source)
        return;
    if ((*source)->stream)
        gzclose((*source)->stream);
    else
        fd_close(&(*source)->fd);
    buffer_free(&(*source)->pending);
    free(*source);
    *source = NULL;
}

uint64_t source_position(const struct source *source)
{
    off_t position = lseek(source->fd, 0, SEEK_CUR);
    return position < 0 ? 0 : (uint64_t)position;
}

/* zlib 1.3.2 takes damage at the very start for an empty file. One that is ends in eight zeros. */
static bool is_falsely_empty(const struct source *source)
{
    struct stat status;
    uint64_t trailer;
    return gztell(source->stream) == 0 && fstat(source->fd, &status) == 0 &&
           pread(source->fd, &trailer, sizeof trailer, status.st_size - (off_t)sizeof trailer) ==
               sizeof trailer &&
           trailer != 0;
}

static bool read_stream(struct source *source, char *space, struct error *error)
{
    int got = gzread(source->stream, space, READ_SIZE);
    int code;
    gzerror(source->stream, &code);
    if (got < 0 && code == Z_ERRNO)
        return error_system(error, "cannot read %s", source->path);
    if (got < 0 || (got == 0 && code == Z_OK && is_falsely_empty(source)))
        return error_set(error, "%s is damaged; 'gzip -dc' may recover its start", source->path);
    buffer_commit(&source->pending, (size_t)got);
    source->ended = got == 0;
    source->cut_short = got == 0 && code == Z_BUF_ERROR;
    return true;
}

/* At the end of a followed file: goes on with its successor, or its new start, or just waits. */
static void await_more(struct source *source, const struct stat *held)
{
    struct stat named;
    uint64_t position = source_position(source);
    bool replaced = strcmp(source->path, "-") != 0 && stat(source->path, &named) == 0 &&
                    (named.st_ino != held->st_ino || named.st_dev != held->st_dev);
    /* Until the successor has content, the writer may still be adding to the old file. */
    int fd = replaced && named.st_size > 0 && (uint64_t)held->st_size <= position
                 ? open_log(source->path)
                 : -1;
    if (fd >= 0) {
        fd_close(&source->fd);
        source->fd = fd;
    } else if ((uint64_t)held->st_size < position) {
        lseek(source->fd, 0, SEEK_SET);
    } else {
        usleep(FOLLOW_PAUSE_US);
    }
}

static bool read_following(struct source *source, char *space, struct error *error)
{
    struct stat held;
    ssize_t got = read(source->fd, space, (size_t)READ_SIZE);
    if (got < 0)
        return errno == EINTR || error_system(error, "cannot read %s", source->path);
    buffer_commit(&source->pending, (size_t)got);
    if (got == 0 && fstat(source->fd, &held) == 0 && S_ISREG(held.st_mode))
        await_more(source, &held);
    else
        source->ended = got == 0;
    return true;
}

static bool source_fill(struct source *source, struct error *error)
{
    if (buffer_length(&source->pending) > (size_t)SOURCE_LINE_MAX) {
        buffer_truncate(&source->pending, 0);
        source->overlong = true;
    }
    char *space = buffer_reserve(&source->pending, (size_t)READ_SIZE);
    if (!space)
        return error_memory(error);
    return source->stream ? read_stream(source, space, error)
                          : read_following(source, space, error);
}

enum source_step source_next(struct source *source, struct text *line, struct error *error)
{
    struct text pending;
    size_t end;
    for (;;) {
        pending = buffer_text(&source->pending);
        end = text_find(pending, '\n');
        if (end < pending.length || source->ended)
            break;
        if (!source_fill(source, error))
            return SOURCE_FAILED;
    }
    *line = text_head(pending, end);
    buffer_consume(&source->pending, size_min(end + 1, pending.length));
    bool damaged = source->overlong || source->cut_short || end > (size_t)SOURCE_LINE_MAX;
    source->overlong = source->cut_short = false;
    if (damaged)
        return SOURCE_DAMAGE;
    return pending.length ? SOURCE_LINE : SOURCE_END;
}
