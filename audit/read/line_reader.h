/* Reads the lines of one log: a plain or gzip file, or standard input. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define LOG_LINE_MAX (64 * 1024)

struct line_reader;

enum line_result {
    LINE_FAILED,
    LINE_READ,
    LINE_DAMAGED, /* a line that is too long was skipped, or compressed data ends early */
    LINE_WAIT,    /* a followed file has no complete line yet */
    LINE_END,
};

/* "-" is standard input. With `follow`, a plain file never ends, and may be rotated meanwhile. */
MUST_USE struct line_reader *line_reader_open(const char *path, bool follow, struct error *error);
void line_reader_close(struct line_reader **reader);
/* The line has no newline, and is valid until the next call. */
MUST_USE enum line_result line_reader_next(struct line_reader *reader, struct text *line,
                                           struct error *error);
/* How much of the file, as stored, has been read. */
uint64_t line_reader_position(const struct line_reader *reader);
