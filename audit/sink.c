#include "audit/sink.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct sink sink_over(int fd)
{
    struct stat status;
    struct sink sink = {.fd = fd, .kind = SINK_PIPE};
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        sink.kind = SINK_FILE;
    else if (fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode))
        sink.kind = SINK_SOCKET;
    return sink;
}

/* The whole lines that fit the size up to which the kernel keeps a write in one piece. */
static struct text atomic_piece(struct text lines)
{
    struct text piece = text_head(lines, PIPE_BUF);
    const char *last = memrchr(piece.data, '\n', piece.length);
    return last ? text_head(piece, (size_t)(last - piece.data) + 1) : piece;
}

static ssize_t sink_put(const struct sink *sink, struct text lines)
{
    if (sink->kind == SINK_FILE)
        return write(sink->fd, lines.data, lines.length);
    struct text piece = atomic_piece(lines);
    if (sink->kind == SINK_SOCKET)
        return send(sink->fd, piece.data, piece.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    /* The descriptor may be shared with the caller's shell, so it cannot be made non-blocking. */
    struct pollfd ready = {.fd = sink->fd, .events = POLLOUT};
    int count = poll(&ready, 1, 0);
    if (count == 0)
        errno = EAGAIN;
    return count > 0 ? write(sink->fd, piece.data, piece.length) : -1;
}

int sink_write(struct sink *sink, struct buffer *lines)
{
    while (buffer_length(lines)) {
        struct text pending = sink->torn ? TEXT("\n") : buffer_text(lines);
        ssize_t written = sink_put(sink, pending);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written < 0 ? errno : EIO;
        if (sink->torn) {
            sink->torn = false;
            continue;
        }
        /*
         * Another process may append before we can finish a torn line in a file. So the stump
         * gets a newline, and the line is written again whole.
         */
        size_t done = (size_t)written;
        while (sink->kind == SINK_FILE && done && pending.data[done - 1] != '\n') {
            sink->torn = true;
            done--;
        }
        buffer_consume(lines, done);
    }
    return 0;
}
