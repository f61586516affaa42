/*
 * Walks the members of one JSON object without allocating. A log holds millions of flat objects,
 * and building a tree of each would take most of a reader's time.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum member_kind {
    MEMBER_STRING, /* `value` is without its quotes, and still escaped */
    MEMBER_WORD,   /* a number, true, false or null, not checked further */
    MEMBER_NESTED, /* an object or array, of which only the end was sought */
};

struct member {
    struct text key; /* still escaped */
    struct text value;
    enum member_kind kind;
};

struct members {
    struct text rest;
    bool started;
};

/* PARSE_MORE gives a member; PARSE_DONE means that the object, and the text, ended well. */
MUST_USE enum parse_result members_next(struct members *members, struct member *member);
/*
 * A string with its escapes undone, which is never longer. Unless it has none, it is appended to
 * `scratch`: reserve room there first if earlier results are to stay valid.
 */
struct text members_unescape(struct text string, struct buffer *scratch);
