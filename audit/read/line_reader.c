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

struct line_reader {
    const char *path;
    int fd;
    gzFile stream; /* owns `fd`. NULL when following, as gzread waits for a full buffer. */
    struct buffer pending;
    bool overlong; /* the start of the current line was dropped */
    bool ended, cut_short;
    bool idle; /* a followed file has nothing new */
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

struct line_reader *line_reader_open(const char *path, bool follow, struct error *error)
{
    CLEANUP(fd_close) int fd = open_log(path);
    if (fd < 0) {
        error_system(error, "cannot open %s", path);
        return NULL;
    }
    bool plain = follow && !is_gzip_file(fd);
    struct line_reader *reader = malloc(sizeof *reader);
    gzFile stream = reader && !plain ? gzdopen(fd, "r") : NULL;
    if (!reader || (!plain && !stream)) {
        free(reader);
        error_memory(error);
        return NULL;
    }
    *reader = (struct line_reader){.path = path,
                                   .fd = fd_take(&fd),
                                   .stream = stream,
                                   .pending = BUFFER(LOG_LINE_MAX + READ_SIZE)};
    return reader;
}

void line_reader_close(struct line_reader **reader)
{
    if (!*reader)
        return;
    if ((*reader)->stream)
        gzclose((*reader)->stream);
    else
        fd_close(&(*reader)->fd);
    buffer_free(&(*reader)->pending);
    free(*reader);
    *reader = NULL;
}

uint64_t line_reader_position(const struct line_reader *reader)
{
    off_t position = lseek(reader->fd, 0, SEEK_CUR);
    return position < 0 ? 0 : (uint64_t)position;
}

/* zlib 1.3.2 reads a gzip file with a damaged start as empty. An empty one ends in eight zeros. */
static bool is_falsely_empty(const struct line_reader *reader)
{
    struct stat status;
    uint64_t trailer;
    return gztell(reader->stream) == 0 && fstat(reader->fd, &status) == 0 &&
           pread(reader->fd, &trailer, sizeof trailer, status.st_size - (off_t)sizeof trailer) ==
               sizeof trailer &&
           trailer != 0;
}

static bool read_stream(struct line_reader *reader, char *space, struct error *error)
{
    int got = gzread(reader->stream, space, READ_SIZE);
    int code;
    gzerror(reader->stream, &code);
    if (got < 0 && code == Z_ERRNO)
        return error_system(error, "cannot read %s", reader->path);
    if (got < 0 || (got == 0 && code == Z_OK && is_falsely_empty(reader)))
        return error_set(error, "%s is damaged; 'gzip -dc' may recover its start", reader->path);
    buffer_commit(&reader->pending, (size_t)got);
    reader->ended = got == 0;
    reader->cut_short = got == 0 && code == Z_BUF_ERROR;
    return true;
}

/* At the end of a followed file: reopens it if it was rotated, or rewinds it if truncated. */
static void check_rotation(struct line_reader *reader, const struct stat *current)
{
    struct stat named;
    uint64_t position = line_reader_position(reader);
    bool replaced = strcmp(reader->path, "-") != 0 && stat(reader->path, &named) == 0 &&
                    (named.st_ino != current->st_ino || named.st_dev != current->st_dev);
    /* Until the new file has content, the writer may still be appending to the old one. */
    int fd = replaced && named.st_size > 0 && (uint64_t)current->st_size <= position
                 ? open_log(reader->path)
                 : -1;
    if (fd >= 0) {
        fd_close(&reader->fd);
        reader->fd = fd;
    } else if ((uint64_t)current->st_size < position) {
        lseek(reader->fd, 0, SEEK_SET);
    } else {
        reader->idle = true;
    }
}

static bool read_following(struct line_reader *reader, char *space, struct error *error)
{
    struct stat current;
    ssize_t got = read(reader->fd, space, (size_t)READ_SIZE);
    if (got < 0)
        return errno == EINTR || error_system(error, "cannot read %s", reader->path);
    buffer_commit(&reader->pending, (size_t)got);
    if (got == 0 && fstat(reader->fd, &current) == 0 && S_ISREG(current.st_mode))
        check_rotation(reader, &current);
    else
        reader->ended = got == 0;
    return true;
}

static bool fill_buffer(struct line_reader *reader, struct error *error)
{
    if (buffer_length(&reader->pending) > (size_t)LOG_LINE_MAX) {
        buffer_truncate(&reader->pending, 0);
        reader->overlong = true;
    }
    char *space = buffer_reserve(&reader->pending, (size_t)READ_SIZE);
    if (!space)
        return error_memory(error);
    return reader->stream ? read_stream(reader, space, error)
                          : read_following(reader, space, error);
}

enum line_result line_reader_next(struct line_reader *reader, struct text *line,
                                  struct error *error)
{
    struct text pending;
    size_t end;
    for (;;) {
        pending = buffer_text(&reader->pending);
        end = text_find(pending, '\n');
        if (end < pending.length || reader->ended)
            break;
        if (!fill_buffer(reader, error))
            return LINE_FAILED;
        if (reader->idle) {
            reader->idle = false;
            return LINE_WAIT;
        }
    }
    *line = text_head(pending, end);
    buffer_consume(&reader->pending, size_min(end + 1, pending.length));
    bool damaged = reader->overlong || reader->cut_short || end > (size_t)LOG_LINE_MAX;
    reader->overlong = reader->cut_short = false;
    if (damaged)
        return LINE_DAMAGED;
    return pending.length ? LINE_READ : LINE_END;
}
