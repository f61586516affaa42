#include "supervisor/warn_nonblock.h"

#include "base/buffer.h"
#include "supervisor/job_queue.h"
#include "supervisor/write_timeout.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* No signal interrupts a write to a regular file, and poll() always says that it has room. */
static struct {
    struct job_queue queue; /* has a loop only if stderr is such a file */
    struct job job;
    struct buffer messages; /* each ends in a NUL */
} to_file;

static bool write_messages(struct job *job UNUSED, struct error *error UNUSED)
{
    CLEANUP(buffer_free) struct buffer messages = to_file.messages;
    to_file.messages = BUFFER(REMARKS_MAX);
    BLOCKING_SCOPE;
    for (struct text rest = buffer_text(&messages); rest.length;) {
        struct text message = text_split(&rest, '\0');
        warn_user("%.*s", TEXT_ARGUMENTS(message));
    }
    return true;
}

void warn_nonblock_open(struct ev_loop *loop)
{
    struct stat status;
    to_file.messages = BUFFER(REMARKS_MAX);
    if (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode))
        job_queue_init(&to_file.queue, loop);
}

void warn_nonblock_close(void)
{
    job_queue_close(&to_file.queue);
    to_file.queue.loop = NULL;
}

bool stderr_has_room(void)
{
    struct pollfd writable = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&writable, 1, 0) == 1;
}

void warn_nonblock(const char *format, ...)
{
    char text[4096];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (to_file.queue.loop) {
        buffer_add(&to_file.messages, (struct text){text, text_of(text).length + 1});
        job_queue_add(&to_file.queue, &to_file.job, write_messages);
        return;
    }
    CLEANUP(write_timeout_end) struct write_timeout guard UNUSED = write_timeout_begin();
    if (stderr_has_room())
        warn_user("%s", text);
}
