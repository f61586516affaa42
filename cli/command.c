#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define EXIT_WRAPPER_FAILED 125

const char *arguments_next(const struct arguments *arguments, const char *name, size_t *position)
{
    while (*position < arguments->given_count) {
        const struct argument *given = &arguments->given[(*position)++];
        if (strcmp(given->flag->name, name) == 0)
            return given->value;
    }
    return NULL;
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    size_t position = 0;
    return arguments_next(arguments, name, &position);
}

bool arguments_has(const struct arguments *arguments, const char *name)
{
    return arguments_value(arguments, name) != NULL;
}

int arguments_misuse(const struct arguments *arguments, const char *format, ...)
{
    char message[2048];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
    warn_user("%s\nSee 'postern %s --help'.", message, arguments->command->name);
    return arguments->command->wraps ? EXIT_WRAPPER_FAILED : EXIT_USAGE;
}
