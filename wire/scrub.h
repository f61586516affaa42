/*
 * Overwrites secrets' values in a stream of bytes with as many asterisks.
 *
 * The client is an attacker who can have an origin echo a guess, and can see which bytes are held
 * back and how long a search takes. If either depended on how much of a guess is right, the value
 * could be found one byte at a time. So both depend only on a pattern's length, its kind of
 * characters and its first SCRUB_ANCHOR bytes. The rest is compared whole, in constant time.
 */
#pragma once

#include "base/buffer.h"

/* A shorter value is not searched for. */
#define SCRUB_ANCHOR 4
#define SCRUB_MASK '*'

/* What to search for. Each pattern has an owner from 0 to 63, and sets of owners are bit masks. */
struct scrub_patterns;

MUST_USE struct scrub_patterns *scrub_patterns_new(void);
/* Wipes the patterns. Takes NULL. */
void scrub_patterns_free(struct scrub_patterns *patterns);
/* Adds the value as it is, percent-encoded, and as part of any Base64 text. */
MUST_USE bool scrub_patterns_add(struct scrub_patterns *patterns, struct text value,
                                 unsigned owner);
/* The length of the longest pattern. */
size_t scrub_patterns_longest(const struct scrub_patterns *patterns);

/* One stream. Set the first three members, which may be changed between calls, and zero the rest.
 */
struct scrubber {
    const struct scrub_patterns *patterns;
    uint64_t owners; /* whose patterns count */
    /*
     * For a protocol whose sender may wait for an answer after any byte: an ending that is shorter
     * than SCRUB_ANCHOR is passed on at once. If a value follows, only its rest is masked.
     */
    bool eager;

    uint64_t found;     /* the owners of the patterns that were masked */
    struct buffer tail; /* the last bytes of the input, which may be the start of a pattern */
    size_t tail_sent;   /* how many of those, from the front, have been passed on */
    size_t tail_masked; /* and how many are part of a match */
};

void scrubber_free(struct scrubber *scrubber);
/*
 * Appends the scrubbed input to `out`, less any ending that is held back for the next call. With
 * `last` nothing is held back, and a new stream may follow. Sets out->failed if memory runs out.
 */
void scrubber_add(struct scrubber *scrubber, struct text input, bool last, struct buffer *out);
/* Scrubs a text that is complete, such as a header's value. Leaves the stream as it is. */
void scrubber_overwrite(struct scrubber *scrubber, char *data, size_t length);
