#include "netns-setup/workload/execute.h"

#include "netns-setup/workload/exec_spec.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* execvp also says EACCES when it merely could not search a folder of PATH. */
static bool on_path(const char *name)
{
    for (struct text rest = text_of(getenv("PATH")); rest.length;) {
        struct text folder = text_split(&rest, ':');
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%.*s%s%s", TEXT_ARGUMENTS(folder),
                       folder.length ? "/" : "", name);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static int explain_failure(const char *name, struct error *error)
{
    error_system(error, "cannot run %s", name);
    if (!strchr(name, '/') && !on_path(name)) {
        error_set(error, "%s: command not found; check its spelling and PATH", name);
        return EXIT_NOT_FOUND;
    }
    return error->number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/*
 * Signals that the caller ignores stay ignored, as under nohup. These two
 * Postern ignores itself.
 */
static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGXFSZ, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int execute_launch(struct text launch, struct error *error)
{
    CLEANUP(pointer_free) char **arguments = launch_strings(launch, LAUNCH_ARGUMENT);
    environ = launch_strings(launch, LAUNCH_VARIABLE);
    if (!arguments || !environ) {
        error_memory(error);
        return WORKLOAD_SETUP_FAILED;
    }
    if (!arguments[0])
        return EXIT_SUCCESS;
    reset_signals();
    execvp(arguments[0], arguments);
    return explain_failure(arguments[0], error);
}
