/* cmocka, and a few helpers for tests of text. */
#pragma once

#include "base/buffer.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static inline void expect_text(struct text text, const char *expected)
{
    if (!text_equal(text, text_of(expected)))
        fail_msg("\"%.*s\" is not \"%s\"", TEXT_ARGUMENTS(text), expected);
}

static inline bool contains(struct text text, struct text part)
{
    return text_find_text(text, part) < text.length;
}

/* For inputs at a limit. The caller frees the buffer. */
static inline struct buffer repeated(const char *before, const char *piece, size_t count,
                                     const char *after)
{
    struct buffer buffer = BUFFER(UINT32_MAX - 1);
    buffer_add(&buffer, text_of(before));
    while (count--)
        buffer_add(&buffer, text_of(piece));
    buffer_add(&buffer, text_of(after));
    assert_false(buffer.failed);
    return buffer;
}
