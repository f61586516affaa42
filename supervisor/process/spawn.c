#include "supervisor/process/spawn.h"

#include "base/text.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#define VARIABLES_MAX 16
#define SHOWN_BYTES_MAX 8192
#define SHOWN_LINES_MAX 20

/*
 * A child inherits only the variables that load and configure libraries, and HOME for "file:~/" in
 * a policy.
 */
static bool is_inherited(const char *variable)
{
    static const char *const prefixes[] = {
        "HOME=",         "LD_LIBRARY_PATH=", "OPENSSL_CONF=",  "OPENSSL_MODULES=",
        "ASAN_OPTIONS=", "LSAN_OPTIONS=",    "UBSAN_OPTIONS=", "GCOV_PREFIX",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
        if (text_starts(text_of(variable), text_of(prefixes[i])))
            return true;
    return false;
}

pid_t spawn_own_program(const char *path, const char *const *argv, const int fds[SPAWN_FDS_MAX])
{
    char *environment[VARIABLES_MAX + 1] = {NULL};
    size_t count = 0;
    for (char **variable = environ; variable && *variable && count < VARIABLES_MAX; variable++)
        if (is_inherited(*variable))
            environment[count++] = *variable;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    if ((errno = posix_spawnattr_init(&attributes)) ||
        (errno = posix_spawn_file_actions_init(&actions)))
        return -1;
    int number = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    /* Copies, so that setting up one descriptor cannot overwrite the source of another. */
    int copies[SPAWN_FDS_MAX];
    for (int i = 0; i < SPAWN_FDS_MAX; i++) {
        copies[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, SPAWN_FDS_MAX);
        if (fds[i] >= 0 && number == 0)
            number =
                copies[i] < 0 ? errno : posix_spawn_file_actions_adddup2(&actions, copies[i], i);
    }
    pid_t pid = -1;
    if (number == 0)
        number = posix_spawn(&pid, path, &actions, &attributes, (char *const *)argv, environment);
    for (int i = 0; i < SPAWN_FDS_MAX; i++)
        fd_close(&copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = number;
    return number == 0 ? pid : -1;
}

/* warn_nonblock makes control characters harmless. */
void spawn_show_stderr(int fd, const char *prefix)
{
    char bytes[SHOWN_BYTES_MAX];
    ssize_t length = read(fd, bytes, sizeof bytes);
    struct text rest = {bytes, length > 0 ? (size_t)length : 0};
    for (int shown = 0; rest.length && shown < SHOWN_LINES_MAX; shown++) {
        struct text line = text_split(&rest, '\n');
        if (text_starts(line, TEXT("postern: ")))
            line = text_skip(line, strlen("postern: "));
        warn_nonblock("%s%.*s", prefix, TEXT_ARGUMENTS(line));
    }
}
