#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void error_append(struct error *error, const char *separator, const char *text)
{
    size_t used = strlen(error->message);
    (void)snprintf(error->message + used, sizeof error->message - used, "%s%s", separator, text);
}

/* Formats into a copy first, because an argument may be the old message. */
PRINTF_LIKE(2, 0)
static struct error error_make(int number, const char *format, va_list values)
{
    struct error made = {.number = number};
    (void)vsnprintf(made.message, sizeof made.message, format, values);
    return made;
}

bool error_set(struct error *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    *error = error_make(0, format, values);
    va_end(values);
    return false;
}

bool error_system(struct error *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    *error = error_make(errno, format, values);
    va_end(values);
    error_append(error, ": ", strerror(error->number));
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    struct error whole = error_make(error->number, format, values);
    va_end(values);
    error_append(&whole, ": ", error->message);
    *error = whole;
    return false;
}

bool error_remedy(struct error *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    struct error remedy = error_make(0, format, values);
    va_end(values);
    error_append(error, "; ", remedy.message);
    return false;
}

bool error_memory(struct error *error)
{
    *error = (struct error){ENOMEM, "out of memory; free some, or raise the limit on it"};
    return false;
}

/* Replaces what a terminal might interpret: C0 controls, DEL, and C1 controls in UTF-8. */
static void replace_controls(char *line, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)line[i];
        if ((byte < 0x20 && byte != '\n') || byte == 0x7f)
            line[i] = '?';
        else if (byte == 0xc2 && i + 1 < length && (unsigned char)line[i + 1] < 0xa0)
            line[i] = line[i + 1] = '?';
    }
}

void warn_user(const char *format, ...)
{
    int number = errno;
    char line[4096] = "postern: ";
    size_t length = strlen(line);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(line + length, sizeof line - length, format, values);
    va_end(values);
    length = strlen(line);
    replace_controls(line, length);
    line[length++] = '\n';
    /* Not retried after a signal, so that a caller can bound the wait with a timer. */
    ssize_t written UNUSED = write(STDERR_FILENO, line, length);
    errno = number;
}
