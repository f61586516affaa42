#include "netns-setup/workload/stdio_check.h"

#include "netns-setup/workload/mounts.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Any other socket, even a connected TCP one, can be aimed anew, in the host's namespace. */
static bool socket_is_tied(int fd)
{
    struct sockaddr_storage peer = {0};
    socklen_t peer_size = sizeof peer;
    int type;
    socklen_t type_size = sizeof type;
    return getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 &&
           peer.ss_family == AF_UNIX &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type != SOCK_DGRAM;
}

/* Opening /proc/self/fd/N anew, for writing, goes by the mount that N was opened on. */
static bool reopen_read_only(int fd, const char *path, struct error *error)
{
    CLEANUP(fd_close) int copy = mount_copy(AT_FDCWD, path);
    if (copy < 0 || !mount_change(copy, "", MOUNT_ATTR_RDONLY, 0, false))
        return error_system(error, "cannot protect %s", path);
    CLEANUP(fd_close) int again = open(descriptor_path(copy).text, O_RDONLY | O_CLOEXEC);
    return (again >= 0 && lseek(again, lseek(fd, 0, SEEK_CUR), SEEK_SET) >= 0 &&
            dup2(again, fd) == fd) ||
           error_system(error, "cannot open %s again", path);
}

static bool vet_file(int fd, const struct guarded *guarded, struct error *error)
{
    char path[PATH_MAX] = "";
    if (readlink(descriptor_path(fd).text, path, sizeof path - 1) < 0)
        return error_system(error, "cannot tell which file it is");
    const char *hidden = paths_holding(&guarded->hidden, path);
    if (hidden && strcmp(hidden, path) == 0)
        return error_set(error, "it is %s, which the command must not read; redirect it", path);
    /* To hand the command a file for writing is the caller's own choice. */
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return true;
    return !(hidden || paths_holding(&guarded->read_only, path)) ||
           reopen_read_only(fd, path, error);
}

static bool vet(int fd, const struct guarded *guarded, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_system(error, "cannot examine it");
    if (S_ISDIR(status.st_mode))
        return error_set(error, "it is a folder, which leads past all that is hidden from the "
                                "command; redirect it to a file or to /dev/null");
    if (S_ISSOCK(status.st_mode) && !socket_is_tied(fd))
        return error_set(error, "it is a socket that the command could connect anywhere; put a "
                                "pipe in between, as in 'cat | postern run ... | cat'");
    return !S_ISREG(status.st_mode) || !status.st_nlink || vet_file(fd, guarded, error);
}

bool standard_streams_vet(const struct guarded *guarded, struct error *error)
{
    static const char *const names[] = {"input", "output", "error"};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!vet(fd, guarded, error))
            return error_prefix(error, "cannot pass on standard %s", names[fd]);
    return true;
}
