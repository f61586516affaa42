#include "audit/rfc3339.h"

#include <stdio.h>
#include <time.h>

#define DAY_MS 86400000

static bool take_one_of(struct text *rest, struct text bytes)
{
    if (!rest->length || !text_has(bytes, rest->data[0]))
        return false;
    *rest = text_skip(*rest, 1);
    return true;
}

static bool take_digits(struct text *rest, size_t count, uint64_t most, int *value)
{
    uint64_t number;
    if (rest->length < count || !text_to_number(text_head(*rest, count), most, &number))
        return false;
    *value = (int)number;
    *rest = text_skip(*rest, count);
    return true;
}

static bool take_date(struct text *rest, int64_t *seconds)
{
    int year;
    int month;
    int day;
    if (!take_digits(rest, 4, 9999, &year) || !take_one_of(rest, TEXT("-")) ||
        !take_digits(rest, 2, 12, &month) || !take_one_of(rest, TEXT("-")) ||
        !take_digits(rest, 2, 31, &day))
        return false;
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *seconds = timegm(&parts);
    /* timegm moves a day that does not exist into another month. */
    return parts.tm_mon == month - 1;
}

/* HH:MM */
static bool take_clock(struct text *rest, int64_t *seconds)
{
    int hour;
    int minute;
    if (!take_digits(rest, 2, 23, &hour) || !take_one_of(rest, TEXT(":")) ||
        !take_digits(rest, 2, 59, &minute))
        return false;
    *seconds = hour * 3600 + minute * 60;
    return true;
}

/* An optional :SS, and an optional fraction. */
static bool take_seconds(struct text *rest, int64_t *milliseconds)
{
    int second = 0;
    if (take_one_of(rest, TEXT(":")) && !take_digits(rest, 2, 60, &second))
        return false;
    *milliseconds = (int64_t)second * 1000;
    if (take_one_of(rest, TEXT(".")))
        for (int digit, place = 100; take_digits(rest, 1, 9, &digit); place /= 10)
            *milliseconds += (int64_t)digit * place;
    return true;
}

static bool take_zone(struct text *rest, int64_t *ahead)
{
    bool behind = text_starts(*rest, TEXT("-"));
    if (take_one_of(rest, TEXT("Zz")) || !take_one_of(rest, TEXT("+-")))
        return true;
    if (!take_clock(rest, ahead))
        return false;
    *ahead = behind ? -*ahead : *ahead;
    return true;
}

bool rfc3339_parse(struct text text, uint64_t *time_ms)
{
    int64_t date;
    int64_t clock = 0;
    int64_t milliseconds = 0;
    int64_t ahead = 0;
    if (!take_date(&text, &date))
        return false;
    if (take_one_of(&text, TEXT("Tt ")) &&
        !(take_clock(&text, &clock) && take_seconds(&text, &milliseconds) &&
          take_zone(&text, &ahead)))
        return false;
    if (text.length || date + clock - ahead < 0)
        return false;
    *time_ms = (uint64_t)((date + clock - ahead) * 1000 + milliseconds);
    return true;
}

bool rfc3339_parse_relative(struct text text, uint64_t now, uint64_t *time_ms)
{
    static const uint64_t seconds[] = {1, 60, 3600, 86400, 604800};
    uint64_t count;
    size_t unit = text.length ? text_find(TEXT("smhdw"), text.data[text.length - 1]) : SIZE_MAX;
    if (unit >= ARRAY_LENGTH(seconds) ||
        !text_to_number(text_head(text, text.length - 1), UINT32_MAX, &count))
        return rfc3339_parse(text, time_ms);
    uint64_t span = count * seconds[unit] * 1000;
    *time_ms = span < now ? now - span : 0;
    return true;
}

/* gmtime() opens the time zone file, which a confined process may not do. */
struct rfc3339_string rfc3339_format(uint64_t time_ms)
{
    static const uint8_t month_days[] = {31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29};
    /* Years are counted from 1 March 1600, which puts each leap day last in its cycle. */
    uint64_t day = time_ms / DAY_MS + 135080;
    uint64_t year = 1600 + day / 146097 * 400;
    day %= 146097;
    uint64_t centuries = size_min(day / 36524, 3);
    day -= centuries * 36524;
    year += centuries * 100 + day / 1461 * 4;
    day %= 1461;
    uint64_t years = size_min(day / 365, 3);
    day -= years * 365;
    unsigned month = 0;
    while (month < 11 && day >= month_days[month])
        day -= month_days[month++];
    unsigned ms = (unsigned)(time_ms % DAY_MS);
    struct rfc3339_string string;
    (void)snprintf(string.text, sizeof string.text, "%04u-%02u-%02uT%02u:%02u:%02u.%03uZ",
                   (unsigned)(year + years + (month >= 10)), (month + 2) % 12 + 1,
                   (unsigned)day + 1, ms / 3600000, ms / 60000 % 60, ms / 1000 % 60, ms % 1000);
    return string;
}
