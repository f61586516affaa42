/*
 * A hash table from bytes to pointers, keyed with a per-process secret so that a sandbox cannot
 * choose collisions. A zeroed table is empty. Keys are borrowed: keep each inside its value.
 */
#pragma once

#include "base/text.h"

struct hashmap {
    struct hashmap_slot *slots;
    uint32_t count, capacity;
};

void *hashmap_get(const struct hashmap *table, struct text key);
/* Adds or replaces. `value` is not NULL. Fails only if memory runs out. */
MUST_USE bool hashmap_put(struct hashmap *table, struct text key, void *value);
/* Returns the value that was removed, or NULL. */
void *hashmap_remove(struct hashmap *table, struct text key);
/* The next value in no set order, or NULL. Start *position at 0; change nothing meanwhile. */
void *hashmap_next(const struct hashmap *table, size_t *position);
/* Empties the table, passing each value to `release` unless that is NULL. */
void hashmap_free(struct hashmap *table, void (*release)(void *));

/* The hash function, for a table with a layout of its own. */
uint32_t siphash(const uint64_t secret[2], struct text key);
