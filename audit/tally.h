/* Tables whose values start with their own key: how the log readers add things up. */
#pragma once

#include "base/hashmap.h"

/*
 * The value under `key`, or else a new one of `size` zeroed bytes, or NULL for want of memory.
 * A value's first member is a `struct text`, which is set to a copy of the key that ends in NUL.
 * Value and copy are one allocation.
 */
MUST_USE void *tally_get(struct hashmap *table, struct text key, size_t size);
/* The values, then NULL, in an array to be freed. `compare` is as for qsort; NULL sorts by key. */
MUST_USE void **tally_sorted(const struct hashmap *table,
                             int (*compare)(const void *, const void *));
/* Adds a count from a log, which may be absurd. The sum stops at INT64_MAX, for JSON readers. */
void tally_add(uint64_t *sum, uint64_t more);
/* For qsort, on an array of such values. */
int tally_compare(const void *a, const void *b);
