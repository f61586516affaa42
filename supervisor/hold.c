#include "supervisor/hold.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "supervisor/default_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAVE_WAIT_MS 1000

bool hold_save(const char *folder, bool held, struct error *error)
{
    struct path path;
    if (!path_format(&path, error, "%s/hold", folder))
        return false;
    if (held)
        return dir_make(folder, 0700, error) &&
               file_replace(path.text, TEXT(""), 0600, true, error);
    return unlink(path.text) == 0 || !hold_is_saved(folder) ||
           error_system(error, "cannot remove %s", path.text);
}

bool hold_is_saved(const char *folder)
{
    struct path path;
    struct error ignored;
    return path_format(&path, &ignored, "%s/hold", folder) &&
           (access(path.text, F_OK) == 0 ||
            (errno != ENOENT && errno != ENOTDIR && errno != EACCES));
}

/*
 * Writes from a child process, because a process that is blocked on a frozen disk cannot even exit.
 */
static bool save_bounded(const char *folder, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hold_save(folder, true, error);
    CLEANUP(fd_close) int result = ends[0];
    pid_t child = fork();
    if (child == 0) {
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            close(fd);
        if (hold_save(folder, true, error))
            error->message[0] = '\0';
        _exit(write(ends[1], error, sizeof *error) < 0);
    }
    fd_close(&ends[1]);
    if (child < 0)
        return hold_save(folder, true, error);
    if (poll(&(struct pollfd){.fd = result, .events = POLLIN}, 1, SAVE_WAIT_MS) != 1 ||
        read(result, error, sizeof *error) != sizeof *error)
        return error_set(error, "the disk of %s does not answer", folder);
    (void)waitpid(child, NULL, 0);
    return !error->message[0];
}

bool hold_save_in_runtime_dir(struct error *error)
{
    struct path runtime;
    return default_runtime_dir(&runtime, error) && save_bounded(runtime.text, error);
}

bool hold_save_in_state_dir(struct error *error)
{
    struct path state;
    return !state_dir_path(state.text, error) || save_bounded(state.text, error);
}

bool hold_remove_for_user(struct error *error)
{
    struct path runtime, state;
    return default_runtime_dir(&runtime, error) && hold_save(runtime.text, false, error) &&
           (!state_dir_path(state.text, error) || hold_save(state.text, false, error));
}

bool hold_is_saved_for_user(void)
{
    struct path folder;
    struct error none;
    return (default_runtime_dir(&folder, &none) && hold_is_saved(folder.text)) ||
           (state_dir_path(folder.text, &none) && hold_is_saved(folder.text));
}
