#include "netns-setup/gateway/interval.h"

#include <stdlib.h>
#include <string.h>

struct interval {
    struct set_key first, last;
};

static struct set_key key_of_address(struct address address)
{
    struct set_key key = {.size = (uint8_t)address_size(&address)};
    memcpy(key.bytes, address.bytes, sizeof key.bytes);
    return key;
}

static struct set_key key_of_port(uint16_t port)
{
    return (struct set_key){2, {(uint8_t)(port >> 8), (uint8_t)port}};
}

/* Also orders intervals, by their first member. */
static int key_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct set_key));
}

/* False if it was the highest key. */
static bool key_increment(struct set_key *key)
{
    for (size_t i = key->size; i > 0; i--)
        if (++key->bytes[i - 1] != 0)
            return true;
    return false;
}

/* Frees `items`. */
static bool intervals_merge(struct intervals *intervals, struct interval *items, size_t count)
{
    struct set_key *bounds = calloc(2 * size_min(count, INTERVALS_MAX) + 1, sizeof *bounds);
    qsort(items, count, sizeof *items, key_compare);
    size_t used = 0;
    for (size_t i = 0; bounds && i < count && used % 2 == 0; i++) {
        if (used == 0 ||
            (used / 2 < INTERVALS_MAX && key_compare(&items[i].first, &bounds[used - 1]) > 0)) {
            bounds[used] = items[i].first;
            used += 2;
        }
        struct set_key end = items[i].last;
        if (!key_increment(&end))
            used--;
        else if (key_compare(&end, &bounds[used - 1]) > 0)
            bounds[used - 1] = end;
    }
    free(items);
    *intervals = (struct intervals){bounds, used};
    return bounds != NULL;
}

bool intervals_of_addresses(struct intervals *intervals, uint8_t version,
                            const struct address_range *ranges, size_t count)
{
    struct interval *items = calloc(count + 1, sizeof *items);
    size_t used = 0;
    for (size_t i = 0; items && i < count; i++)
        if (ranges[i].first.version == version)
            items[used++] = (struct interval){key_of_address(ranges[i].first),
                                              key_of_address(range_last(&ranges[i]))};
    return items && intervals_merge(intervals, items, used);
}

bool intervals_of_ports(struct intervals *intervals, const struct port_range *ranges, size_t count)
{
    struct interval *items = calloc(count + 1, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i] = (struct interval){key_of_port(ranges[i].first), key_of_port(ranges[i].last)};
    return items && intervals_merge(intervals, items, count);
}

bool intervals_remove(struct intervals *intervals, const struct address_range *range)
{
    struct set_key *bounds = reallocarray(intervals->bounds, intervals->count + 2, sizeof *bounds);
    if (!bounds)
        return false;
    intervals->bounds = bounds;
    bounds[intervals->count++] = key_of_address(range->first);
    bounds[intervals->count] = key_of_address(range_last(range));
    INVARIANT(key_increment(&bounds[intervals->count++]));
    qsort(bounds, intervals->count, sizeof *bounds, key_compare);
    return true;
}

void intervals_free(struct intervals *intervals)
{
    free(intervals->bounds);
    *intervals = (struct intervals){0};
}

bool intervals_equal(const struct intervals *a, const struct intervals *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->bounds, b->bounds, a->count * sizeof *a->bounds) == 0);
}
