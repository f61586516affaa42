#include "cli/flag_values.h"

#include "base/duration.h"
#include "supervisor/json_util.h"

#include <stdlib.h>
#include <string.h>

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

bool flag_duration(const struct arguments *arguments, const char *name, double *seconds,
                   struct error *error)
{
    const char *given = arguments_value(arguments, name);
    return !given || duration_parse(given, seconds) ||
           error_set(error, "--%s %s is not " DURATION_FORM, name, given);
}
