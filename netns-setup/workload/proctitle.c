#include "netns-setup/workload/proctitle.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

/* Fields of /proc/self/stat, numbered as in proc(5). */
#define FIELD_NAME 2
#define FIELD_ARGUMENTS_START 48

enum {
    ARGUMENTS_START,
    ARGUMENTS_END,
    ENVIRONMENT_START,
    ENVIRONMENT_END,
    BOUND_COUNT
};

static bool bounds_parse(struct text status, uint64_t bounds[BOUND_COUNT])
{
    while (text_has(status, ')'))
        (void)text_split(&status, ')');
    for (int field = FIELD_NAME; field < FIELD_ARGUMENTS_START; field++)
        (void)text_split(&status, ' ');
    for (size_t i = 0; i < BOUND_COUNT; i++)
        if (!text_to_number(text_split(&status, ' '), UINTPTR_MAX, &bounds[i]) || !bounds[i])
            return false;
    return true;
}

bool scrub_process(const char *name, struct error *error)
{
    CLEANUP(buffer_free) struct buffer status = BUFFER(4096);
    uint64_t bounds[BOUND_COUNT];
    if (!file_read("/proc/self/stat", &status, error))
        return false;
    if (!bounds_parse(buffer_text(&status), bounds))
        return error_set(error, "cannot understand /proc/self/stat");
    char *arguments = (char *)(uintptr_t)bounds[ARGUMENTS_START];
    size_t size = bounds[ARGUMENTS_END] - bounds[ARGUMENTS_START];
    clearenv();
    explicit_bzero((char *)(uintptr_t)bounds[ENVIRONMENT_START],
                   bounds[ENVIRONMENT_END] - bounds[ENVIRONMENT_START]);
    explicit_bzero(arguments, size);
    (void)snprintf(arguments, size, "%s", name);
    return prctl(PR_SET_NAME, name, 0, 0, 0) == 0 || error_system(error, "cannot rename init");
}
