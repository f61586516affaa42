#include "netns-setup/gateway/interval.h"

#include <stdlib.h>
#include <string.h>

static int address_order(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

static int interval_order(const void *a, const void *b)
{
    return address_order(&((const struct interval *)a)->first,
                         &((const struct interval *)b)->first);
}

bool interval_end(const struct interval *interval, struct address *end)
{
    *end = interval->last;
    for (size_t i = address_size(end); i > 0; i--)
        if (++end->bytes[i - 1] != 0)
            return true;
    return false;
}

static bool interval_reaches(const struct interval *interval, const struct address *address)
{
    struct address end;
    return !interval_end(interval, &end) || address_order(address, &end) <= 0;
}

/* Returns how many of the sorted items, of which there is at least one, are left. */
static size_t merge(struct interval *items, size_t count)
{
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        struct interval *open = &items[kept - 1];
        if (kept < INTERVALS_MAX && !interval_reaches(open, &items[i].first))
            items[kept++] = items[i];
        else if (address_order(&items[i].last, &open->last) > 0)
            open->last = items[i].last;
    }
    return kept;
}

bool intervals_make(struct intervals *intervals, uint8_t version,
                    const struct address_range *ranges, size_t count)
{
    *intervals = (struct intervals){0};
    struct interval *items = calloc(count + 1, sizeof *items);
    if (!items)
        return false;
    size_t used = 0;
    for (size_t i = 0; i < count; i++)
        if (ranges[i].first.version == version)
            items[used++] = (struct interval){ranges[i].first, range_last(&ranges[i])};
    qsort(items, used, sizeof *items, interval_order);
    used = used > 0 ? merge(items, used) : 0;
    struct interval *smaller = reallocarray(items, used + 1, sizeof *items);
    *intervals = (struct intervals){smaller ? smaller : items, used};
    return true;
}

void intervals_free(struct intervals *intervals)
{
    free(intervals->items);
    *intervals = (struct intervals){0};
}

bool intervals_equal(const struct intervals *a, const struct intervals *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}
