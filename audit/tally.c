#include "audit/tally.h"

#include <stdlib.h>
#include <string.h>

void *tally_get(struct hashmap *table, struct text key, size_t size)
{
    struct text *value = hashmap_get(table, key);
    if (value)
        return value;
    value = calloc(1, size + key.length + 1);
    if (!value)
        return NULL;
    char *copy = (char *)value + size;
    if (key.length)
        memcpy(copy, key.data, key.length);
    *value = (struct text){copy, key.length};
    if (hashmap_put(table, *value, value))
        return value;
    free(value);
    return NULL;
}

void tally_add(uint64_t *sum, uint64_t more)
{
    *sum = more < INT64_MAX - *sum ? *sum + more : INT64_MAX;
}

int tally_compare(const void *a, const void *b)
{
    const struct text *first = *(void *const *)a;
    const struct text *second = *(void *const *)b;
    int order = memcmp(first->data, second->data, size_min(first->length, second->length));
    return order ? order : (first->length > second->length) - (first->length < second->length);
}

void **tally_sorted(const struct hashmap *table, int (*compare)(const void *, const void *))
{
    void **values = calloc((size_t)table->count + 1, sizeof *values);
    if (!values)
        return NULL;
    size_t position = 0;
    for (size_t i = 0; i < table->count; i++)
        values[i] = hashmap_next(table, &position);
    qsort(values, table->count, sizeof *values, compare ? compare : tally_compare);
    return values;
}
