#include "wire/http/range.h"

#include <inttypes.h>
#include <stdio.h>

/* Adding a margin to such a number cannot overflow. */
#define POSITION_MAX INT64_MAX

static uint64_t subtract_or_zero(uint64_t number, uint64_t less)
{
    return number > less ? number - less : 0;
}

static bool parse_position(struct text text, struct text open, uint64_t *position)
{
    *position = RANGE_OPEN;
    return text_equal(text, open) || text_to_number(text, POSITION_MAX, position);
}

bool byte_range_parse(struct text header, struct byte_range *range)
{
    if (!text_equal_nocase(text_split(&header, '='), TEXT("bytes")) || !text_has(header, '-') ||
        !parse_position(text_trim(text_split(&header, '-')), TEXT(""), &range->first) ||
        !parse_position(header, TEXT(""), &range->last))
        return false;
    return range->first == RANGE_OPEN ? range->last != RANGE_OPEN : range->first <= range->last;
}

struct range_string byte_range_widen(struct byte_range range, uint64_t margin)
{
    struct range_string header;
    uint64_t first = subtract_or_zero(range.first, margin), last = range.last + margin;
    if (range.first == RANGE_OPEN)
        (void)snprintf(header.text, sizeof header.text, "bytes=-%" PRIu64, last);
    else if (range.last == RANGE_OPEN || last > POSITION_MAX)
        (void)snprintf(header.text, sizeof header.text, "bytes=%" PRIu64 "-", first);
    else
        (void)snprintf(header.text, sizeof header.text, "bytes=%" PRIu64 "-%" PRIu64, first, last);
    return header;
}

bool content_range_parse(struct text header, struct content_range *range)
{
    return text_equal_nocase(text_split(&header, ' '), TEXT("bytes")) &&
           text_to_number(text_split(&header, '-'), POSITION_MAX, &range->first) &&
           text_to_number(text_split(&header, '/'), POSITION_MAX, &range->last) &&
           parse_position(header, TEXT("*"), &range->total) && range->first <= range->last &&
           range->last < range->total;
}

struct range_string content_range_format(struct content_range range)
{
    struct range_string header;
    char total[24] = "*";
    if (range.total != RANGE_OPEN)
        (void)snprintf(total, sizeof total, "%" PRIu64, range.total);
    if (range.first > range.last)
        (void)snprintf(header.text, sizeof header.text, "bytes */%s", total);
    else
        (void)snprintf(header.text, sizeof header.text, "bytes %" PRIu64 "-%" PRIu64 "/%s",
                       range.first, range.last, total);
    return header;
}

enum range_cut content_range_cut(struct content_range received, struct byte_range wanted,
                                 uint64_t margin, struct content_range *kept)
{
    *kept = (struct content_range){1, 0, received.total};
    if (wanted.first == RANGE_OPEN)
        wanted = (struct byte_range){subtract_or_zero(received.total, wanted.last), RANGE_OPEN};
    if (wanted.first >= received.total)
        return RANGE_UNSATISFIABLE;
    uint64_t end = received.last + 1;
    if (end != received.total)
        end = subtract_or_zero(end, margin);
    if (received.first > subtract_or_zero(wanted.first, margin) || end <= wanted.first)
        return RANGE_UNSAFE;
    kept->first = wanted.first;
    kept->last = wanted.last < end ? wanted.last : end - 1;
    return RANGE_SAFE;
}
