/* Guesses, from their shape alone, which parts of names and paths are data rather than words. */
#pragma once

#include "base/buffer.h"

#define PATTERN_DEPTH_MAX 16
#define PATTERN_LENGTH_MAX 512

/* Might this canonical name be carrying data out, as a DNS tunnel's names do? */
bool name_looks_encoded(struct text name);
/*
 * Appends a rule's path that matches `path`, and the same path with other versions, hashes and
 * ids. `partial` says that the path was cut short. Needs room for PATTERN_LENGTH_MAX bytes.
 */
void pattern_from_path(struct text path, bool partial, struct buffer *out);
/* Appends the pattern, with whatever lies below its first `depth` segments made a wildcard. */
void pattern_shorten(struct text pattern, size_t depth, struct buffer *out);
