/* Puts finished lines in the log without blocking, so that several processes' never interleave. */
#pragma once

#include "base/buffer.h"

struct sink {
    int fd;
    enum {
        SINK_FILE,
        SINK_SOCKET,
        SINK_PIPE, /* or a terminal */
    } kind;
    bool torn; /* a line was cut short, as by a full disk */
};

/* Borrows `fd`. A file must be open with O_APPEND. */
struct sink sink_over(int fd);
/*
 * Writes and consumes as much of `lines` as the log takes now. Returns 0 if that was all, else an
 * error number: EAGAIN when the reader is behind.
 */
MUST_USE int sink_write(struct sink *sink, struct buffer *lines);
