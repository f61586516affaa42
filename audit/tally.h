/* Hash maps whose values start with their own key, as the log readers use for their sums. */
#pragma once

#include "base/hashmap.h"

/*
 * Returns the value under `key`, or adds one of `size` zeroed bytes. NULL if out of memory. A
 * value's first member is a `struct text`, which is set to a NUL-terminated copy of the key. free()
 * on the value also frees that copy.
 */
MUST_USE void *tally_get(struct hashmap *table, struct text key, size_t size);
/* A NULL-terminated array of the values, to be freed. `compare` is for qsort; NULL sorts by key. */
MUST_USE void **tally_sorted(const struct hashmap *table,
                             int (*compare)(const void *, const void *));
/* Adds a count from a log, which may be absurd. The sum stops at INT64_MAX, for JSON readers. */
void tally_add(uint64_t *sum, uint64_t more);
/* Compares the keys of two elements of such an array. */
int tally_compare(const void *a, const void *b);
