/* What should be there and what is, one thing a line, so that comparing them is comparing text. */
#pragma once

#include "base/buffer.h"

#define INVENTORY_MAX (1024 * 1024)

struct inventory {
    struct buffer expected, found;
};

#define INVENTORY ((struct inventory){BUFFER(INVENTORY_MAX), BUFFER(INVENTORY_MAX)})

void inventory_free(struct inventory *inventory);
/*
 * Adds "PLACE: missing LINE" or "PLACE: unexpected LINE" for each line that only one side has.
 * Fails if either side is incomplete, or for want of memory.
 */
MUST_USE bool inventory_compare(const struct inventory *inventory, const char *place,
                                struct buffer *findings);
