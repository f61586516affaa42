/*
 * The ways in which an origin might read a path. Paths are forwarded unchanged, and servers differ
 * in whether, and in what order, they drop `.` segments, decode escapes, take backslashes for
 * slashes, drop ;parameters and merge slashes. A variant is one such sequence of steps. An allow
 * must hold under every variant, and a deny under any.
 */
#pragma once

#include "base/text.h"

#define PATH_LENGTH_MAX 8192
#define VARIANTS_MAX 32

/* No path may hold a control character, so these are free to mean something. */
enum path_mark {
    MARK_STAR = 1,        /* in a pattern: any bytes within a segment */
    MARK_DOUBLE_STAR = 2, /* in a pattern: any segments */
    MARK_INNER_SLASH = 3, /* a decoded %2F that does not end its segment */
};

struct url_path {
    size_t length;
    char bytes[PATH_LENGTH_MAX];
};

struct path_variant {
    uint16_t steps; /* none: as sent */
};

struct path_variants {
    struct url_path sent; /* in normal spelling */
    size_t count;
    struct path_variant each[VARIANTS_MAX]; /* the first is as sent */
};

static inline struct text path_text(const struct url_path *path)
{
    return (struct text){path->bytes, path->length};
}

/*
 * The normal spelling: escapes in upper case, and bytes beyond ASCII escaped, as is `*` unless
 * `keep_stars`. Returns what is wrong with the text, or NULL.
 */
MUST_USE const char *path_normalize(struct text text, bool keep_stars, struct url_path *path);
/* Returns what is wrong with the path under some variant, such as a `..` segment, or NULL. */
MUST_USE const char *path_find_variants(struct text sent, struct path_variants *variants);
/* `spelled` is the result of path_normalize, or a pattern. */
void path_apply(struct text spelled, struct path_variant variant, struct url_path *path);
/* The variant that decodes all it can and drops nothing. */
struct path_variant path_variant_fullest(void);
/*
 * Drops what lax servers ignore: letter case, dots and spaces that end a segment, and empty
 * segments. The root becomes empty. Returns whether the path ended in a slash.
 */
bool path_casefold(struct url_path *path);
