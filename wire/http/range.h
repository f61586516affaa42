/*
 * Range requests to a host whose replies are scrubbed (RFC 9110 section 14). A client could fetch a
 * value in pieces, none of which is a match. So the origin is asked for a margin on both sides of
 * the range, and the margin is cut off after the search.
 */
#pragma once

#include "base/text.h"

#define RANGE_OPEN UINT64_MAX

/* "bytes=FIRST-LAST" or "bytes=FIRST-". For "bytes=-COUNT", `first` is open and `last` is COUNT. */
struct byte_range {
    uint64_t first, last;
};

/* "bytes FIRST-LAST/TOTAL". `total` is open if the origin does not know it. */
struct content_range {
    uint64_t first, last, total;
};

struct range_string {
    char text[72];
};

/* Fails for several ranges, and for any unit but bytes. */
MUST_USE bool byte_range_parse(struct text header, struct byte_range *range);
/* The Range header that asks for `range` and the margins. */
struct range_string byte_range_widen(struct byte_range range, uint64_t margin);

MUST_USE bool content_range_parse(struct text header, struct content_range *range);
struct range_string content_range_format(struct content_range range);

enum range_cut {
    RANGE_UNSAFE, /* the origin sent too little of the margins */
    RANGE_UNSATISFIABLE,
    RANGE_SAFE,
};

/*
 * Sets *kept to the part of `wanted` that is in `received`, with a whole margin or the content's
 * end on each side. It may end before `wanted` does, but never starts later.
 */
enum range_cut content_range_cut(struct content_range received, struct byte_range wanted,
                                 uint64_t margin, struct content_range *kept);
