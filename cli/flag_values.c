#include "cli/flag_values.h"

#include "supervisor/json_util.h"

#include <stdlib.h>
#include <string.h>

#define DURATION_SECONDS_MAX (366.0 * 86400)

const char **flag_values(const struct arguments *arguments, const char *name, struct error *error)
{
    const char **values = calloc(arguments->given_count + 1, sizeof *values);
    if (!values)
        error_memory(error);
    size_t position = 0;
    for (size_t i = 0; values && (values[i] = arguments_next(arguments, name, &position)); i++)
        continue;
    return values;
}

json_t *flag_labels(const struct arguments *arguments, struct error *error)
{
    CLEANUP(json_release) json_t *labels = json_object();
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, "label", &position));) {
        const char *equals = strchr(given, '=');
        size_t length = equals ? (size_t)(equals - given) : 0;
        if (json_object_getn(labels, given, length)) {
            error_set(error, "the label %.*s is given twice; give it once", (int)length, given);
            return NULL;
        }
        if (!length || json_object_setn_new(labels, given, length, json_string(equals + 1)) != 0) {
            error_set(error, "--label %s is not valid; write KEY=VALUE, in UTF-8", given);
            return NULL;
        }
    }
    if (!labels)
        error_memory(error);
    return json_incref(labels);
}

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

bool flag_duration(const struct arguments *arguments, const char *name, double *seconds,
                   struct error *error)
{
    const char *given = arguments_value(arguments, name);
    if (!given)
        return true;
    const char *rest = given;
    double total = 0, span;
    do {
        span = take_span(&rest);
        total += span;
    } while (span >= 0 && *rest);
    if (span < 0 || total > DURATION_SECONDS_MAX)
        return error_set(error,
                         "--%s %s is not a duration of up to a year; write one like 90s, 10m or "
                         "1h30m",
                         name, given);
    *seconds = total;
    return true;
}
