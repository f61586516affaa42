/*
 * Text as editors save it. iconv is not used, because glibc loads its UTF-16 module from a file,
 * which a confined process cannot open.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends a file's content without its byte order mark, converted to UTF-8 if it was UTF-16. */
MUST_USE bool charset_to_utf8(struct text content, struct buffer *out, struct error *error);
/* Takes one line from the front, and its LF, CRLF or CR. */
struct text line_take(struct text *rest);
