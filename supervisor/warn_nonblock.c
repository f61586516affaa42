#include "supervisor/warn_nonblock.h"

#include "base/error.h"
#include "supervisor/write_timeout.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

bool stderr_has_room(void)
{
    struct pollfd writable = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&writable, 1, 0) == 1;
}

void remark(const char *format, ...)
{
    char text[2048];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    CLEANUP(write_timeout_end) struct write_timeout guard UNUSED = write_timeout_begin();
    if (stderr_has_room())
        warn_user("%s", text);
}
