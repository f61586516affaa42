/* The lines of one log: a file, gzip or not, or standard input. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define SOURCE_LINE_MAX (64 * 1024)

struct source;

enum source_step {
    SOURCE_FAILED,
    SOURCE_LINE,
    SOURCE_DAMAGE, /* a line that is too long was passed over, or compressed data ends early */
    SOURCE_END,
};

/* "-" is standard input. With `follow`, a plain file never ends, and may be rotated meanwhile. */
MUST_USE struct source *source_open(const char *path, bool follow, struct error *error);
void source_close(struct source **source);
/* The line is without its newline, and lasts until the next call. */
MUST_USE enum source_step source_next(struct source *source, struct text *line,
                                      struct error *error);
/* How much of the file, as stored, has been read. */
uint64_t source_position(const struct source *source);
