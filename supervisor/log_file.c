#include "supervisor/log_file.h"

#include "base/safe_open.h"
#include "supervisor/job_queue.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* After a power cut or a full disk, the last line may lack its newline. */
static bool ends_torn(const char *path, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return false;
    CLEANUP(fd_close) int reader = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char last;
    return pread(reader, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

static bool open_sink(const char *path, int flags, struct sink *sink, struct error *error)
{
    BLOCKING_SCOPE;
    int fd = path ? safe_open(path, O_WRONLY | O_APPEND | O_CREAT | flags, 0600, error)
                  : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    if (fd < 0 && !path)
        error_system(error, "stdout");
    if (fd < 0) {
        error_prefix(error, "cannot open the log");
        return error_remedy(error, "choose another place with --log FILE");
    }
    *sink = sink_over(fd);
    sink->torn = path && ends_torn(path, fd);
    /* Several processes write, and the shell's `>` does not append. */
    if (path || sink->kind != SINK_FILE || fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_APPEND) == 0)
        return true;
    fd_close(&fd);
    return error_system(error, "cannot append to stdout");
}

struct log_file *log_file_open(const char *path, struct error *error)
{
    struct log_file *log_file = malloc(sizeof *log_file);
    if (!log_file) {
        error_memory(error);
        return NULL;
    }
    log_file->path = path;
    if (open_sink(path, 0, &log_file->sink, error))
        return log_file;
    free(log_file);
    return NULL;
}

void log_file_close(struct log_file *log_file)
{
    if (log_file)
        fd_close(&log_file->sink.fd);
    free(log_file);
}

enum log_file_place log_file_place(const struct log_file *log_file)
{
    BLOCKING_SCOPE;
    struct stat opened, named;
    if (!log_file_is_file(log_file) || fstat(log_file->sink.fd, &opened) != 0 ||
        (stat(log_file->path, &named) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino))
        return LOG_FILE_IN_PLACE;
    return opened.st_nlink ? LOG_FILE_RENAMED : LOG_FILE_DELETED;
}

bool log_file_reopen(struct log_file *log_file, bool only_file, struct error *error)
{
    struct sink sink = {.fd = -1};
    if (!log_file->path)
        return true;
    if (!open_sink(log_file->path, O_NONBLOCK | (only_file ? O_NOFOLLOW : 0), &sink, error))
        return false;
    if (only_file && sink.kind != SINK_FILE) {
        fd_close(&sink.fd);
        return error_set(error, "%s is not a regular file; remove it", log_file->path);
    }
    int former = log_file->sink.fd;
    log_file->sink = sink;
    BLOCKING_SCOPE; /* closing a deleted file frees its blocks */
    fd_close(&former);
    return true;
}

bool log_file_is_file(const struct log_file *log_file)
{
    return log_file->path && log_file->sink.kind == SINK_FILE;
}

bool log_file_explain(const struct log_file *log_file, struct error *error)
{
    error_prefix(error, "cannot write the log %s", log_file->path ? log_file->path : "on stdout");
    return error_remedy(error, "mend that, or choose another place with --log FILE");
}
