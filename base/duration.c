#include "base/duration.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define DURATION_SECONDS_MAX (366.0 * 86400)

/* Takes one number and its unit off the front. Returns a negative number if there is none. */
static double take_span(const char **rest)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    size_t digits = strspn(*rest, "0123456789.");
    char *end;
    double number = strtod(*rest, &end);
    if (digits == 0 || end != *rest + digits)
        return -1;
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        if (text_starts(text_of(end), text_of(units[i].name))) {
            *rest = end + strlen(units[i].name);
            return number * units[i].seconds;
        }
    }
    *rest = end;
    return *end ? -1 : number;
}

bool duration_parse(const char *text, double *seconds)
{
    double total = 0, span;
    do {
        span = take_span(&text);
        total += span;
    } while (span >= 0 && *text);
    if (span < 0 || total > DURATION_SECONDS_MAX)
        return false;
    *seconds = total;
    return true;
}
