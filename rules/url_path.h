/*
 * The ways in which an origin might read a path. Paths are forwarded unchanged, and servers differ
 * in whether, and in what order, they drop `.` segments, decode escapes, take backslashes for
 * slashes, drop ;parameters and merge slashes. A reading is one such sequence of steps. An allow
 * must hold under every reading, and a deny under any.
 */
#pragma once

#include "base/text.h"

#define PATH_LENGTH_MAX 8192
#define READINGS_MAX 32

/* No path may hold a control character, so these are free to mean something. */
enum path_mark {
    MARK_STAR = 1,        /* in a pattern: any bytes within a segment */
    MARK_DOUBLE_STAR = 2, /* in a pattern: any segments */
    MARK_INNER_SLASH = 3, /* a decoded %2F that does not end its segment */
};

struct path {
    size_t length;
    char bytes[PATH_LENGTH_MAX];
};

struct reading {
    uint16_t steps; /* none: as sent */
};

struct readings {
    struct path sent; /* in normal spelling */
    size_t count;
    struct reading each[READINGS_MAX]; /* the first is as sent */
};

static inline struct text path_text(const struct path *path)
{
    return (struct text){path->bytes, path->length};
}

/*
 * The normal spelling: escapes in upper case, and bytes beyond ASCII escaped, as is `*` unless
 * `keep_stars`. Returns what is wrong with the text, or NULL.
 */
MUST_USE const char *path_normalize(struct text text, bool keep_stars, struct path *path);
/* Returns what is wrong with the path under some reading, such as a `..` segment, or NULL. */
MUST_USE const char *path_readings(struct text sent, struct readings *readings);
/* `spelled` is a path in normal spelling, or a pattern. */
void path_read(struct text spelled, struct reading reading, struct path *path);
/* The reading that decodes all it can and drops nothing. */
struct reading reading_fullest(void);
/*
 * Drops what lax servers ignore: letter case, dots and spaces that end a segment, and empty
 * segments. The root becomes empty. Returns whether the path ended in a slash.
 */
bool path_casefold(struct path *path);
