/* Borrowed bytes as pointer and length, so that a NUL cannot shorten them. Case is ASCII only. */
#pragma once

#include "base/common.h"

struct text {
    const char *data; /* may be NULL when length is 0 */
    size_t length;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})
/* For "%.*s". */
#define TEXT_ARGUMENTS(text) (int)(text).length, ((text).data ? (text).data : "")

struct text text_of(const char *string); /* NULL gives empty text */
bool text_equal(struct text a, struct text b);
bool text_equal_nocase(struct text a, struct text b);
bool text_starts(struct text text, struct text prefix);
bool text_starts_nocase(struct text text, struct text prefix);
bool text_ends(struct text text, struct text suffix);
/* Offset of the first match, or text.length if there is none. */
size_t text_find(struct text text, char byte);
size_t text_find_text(struct text text, struct text needle);
bool text_has(struct text text, char byte);
/* Is `word` in `words`, a list separated by single spaces? */
bool text_is_among(struct text word, const char *words);
/* The first `count` bytes, and what follows them. Both stop at the end. */
struct text text_head(struct text text, size_t count);
struct text text_skip(struct text text, size_t count);
/* Without spaces, tabs, CR and LF at either end. */
struct text text_trim(struct text text);
/* Returns what precedes the first `separator`, or everything, and leaves what follows in *rest. */
struct text text_split(struct text *rest, char separator);
/* Decimal digits only, at least one, and a value of at most `most`. */
MUST_USE bool text_to_number(struct text text, uint64_t most, uint64_t *number);
/* A NUL-terminated copy from malloc, or NULL. */
MUST_USE char *text_copy(struct text text);
/* The candidate that `word` is most likely a misspelling of, or NULL if none is near. */
const char *text_nearest(struct text word, const char *const *candidates, size_t count);

char ascii_lower(char byte);
bool ascii_is_digit(char byte);
bool ascii_is_letter(char byte);
int ascii_hex_value(char byte); /* -1 if it is no hex digit */
