#include "supervisor/logbook.h"

#include "base/safe_open.h"
#include "supervisor/job_queue.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* After a power cut or a full disk, the last line may lack its end. */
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

struct logbook *logbook_open(const char *path, struct error *error)
{
    struct logbook *logbook = malloc(sizeof *logbook);
    if (!logbook) {
        error_memory(error);
        return NULL;
    }
    logbook->path = path;
    if (open_sink(path, 0, &logbook->sink, error))
        return logbook;
    free(logbook);
    return NULL;
}

void logbook_close(struct logbook *logbook)
{
    if (logbook)
        fd_close(&logbook->sink.fd);
    free(logbook);
}

enum logbook_place logbook_place(const struct logbook *logbook)
{
    BLOCKING_SCOPE;
    struct stat opened, named;
    if (!logbook_is_file(logbook) || fstat(logbook->sink.fd, &opened) != 0 ||
        (stat(logbook->path, &named) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino))
        return LOGBOOK_IN_PLACE;
    return opened.st_nlink ? LOGBOOK_RENAMED : LOGBOOK_DELETED;
}

bool logbook_reopen(struct logbook *logbook, bool only_file, struct error *error)
{
    struct sink sink = {.fd = -1};
    if (!logbook->path)
        return true;
    if (!open_sink(logbook->path, O_NONBLOCK | (only_file ? O_NOFOLLOW : 0), &sink, error))
        return false;
    if (only_file && sink.kind != SINK_FILE) {
        fd_close(&sink.fd);
        return error_set(error, "%s is not a regular file; remove it", logbook->path);
    }
    int former = logbook->sink.fd;
    logbook->sink = sink;
    BLOCKING_SCOPE; /* closing a deleted file frees its blocks */
    fd_close(&former);
    return true;
}

bool logbook_is_file(const struct logbook *logbook)
{
    return logbook->path && logbook->sink.kind == SINK_FILE;
}

bool logbook_explain(const struct logbook *logbook, struct error *error)
{
    error_prefix(error, "cannot write the log %s", logbook->path ? logbook->path : "on stdout");
    return error_remedy(error, "mend that, or choose another place with --log FILE");
}
