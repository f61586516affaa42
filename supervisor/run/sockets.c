/*
 * Removing a live run's socket would put that run out of reach of `cut`. So a run binds under a
 * shared lock on the directory, and a dead socket is checked and removed under the exclusive lock.
 */
#include "supervisor/run/sockets.h"

#include "base/file.h"
#include "supervisor/default_paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

bool run_sockets_bind(struct control *control, const char *name, struct error *error)
{
    struct path path;
    if (!default_run_sockets(&path, error) || !dir_make(path.text, 0700, error))
        return false;
    CLEANUP(fd_close) int dir = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    file_lock(dir, LOCK_SH);
    return default_run_socket(&path, name, error) && control_bind(control, &path, error);
}

/*
 * Connecting a datagram socket to a live stream socket fails with EPROTOTYPE. Unlike a real
 * connection, it does not wake the run, or take a place in the backlog of a suspended run.
 */
static bool socket_is_dead(int dir, const char *name)
{
    struct stat status;
    CLEANUP(fd_close) int file = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0 || !S_ISSOCK(status.st_mode))
        return false;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    CLEANUP(fd_close) int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return probe >= 0 && connect(probe, (struct sockaddr *)&address, sizeof address) != 0 &&
           errno == ECONNREFUSED;
}

void run_sockets_remove_dead(void)
{
    struct path path;
    struct error ignored;
    DIR *entries = default_run_sockets(&path, &ignored) ? opendir(path.text) : NULL;
    if (!entries)
        return;
    int dir = dirfd(entries);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!socket_is_dead(dir, entry->d_name) || flock(dir, LOCK_EX | LOCK_NB) != 0)
            continue;
        if (socket_is_dead(dir, entry->d_name))
            (void)unlinkat(dir, entry->d_name, 0);
        (void)flock(dir, LOCK_UN);
    }
    closedir(entries);
}
