#include "netns-setup/workload/passed_sockets.h"

#include "base/file.h"
#include "netns-setup/workload/mount_table.h"
#include "netns-setup/workload/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static bool hold(struct passed_sockets *sockets, const char *real, const char *path,
                 struct error *error)
{
    size_t index = sockets->paths.count;
    if (index == ARRAY_LENGTH(sockets->held))
        return error_set(error, "at most %d sockets can be let through", PASSED_SOCKETS_MAX);
    if (stat(real, &sockets->held[index].file) != 0)
        return error_system(error, "cannot find it");
    if (!S_ISSOCK(sockets->held[index].file.st_mode))
        return error_set(error, "it is not a socket; name the socket itself, not its folder");
    sockets->held[index].copy = mount_copy(AT_FDCWD, real);
    if (sockets->held[index].copy < 0)
        return error_system(error, "cannot mount it");
    paths_add(&sockets->paths, "%s", path);
    return !sockets->paths.failed || error_memory(error);
}

static bool take(struct passed_sockets *sockets, const char *path, const struct paths *hidden,
                 struct error *error)
{
    char real[PATH_MAX];
    if (!realpath(path, real)) {
        error_system(error, "cannot find it");
        return error_remedy(error, "start what listens there first");
    }
    const char *folder = paths_holding(hidden, real);
    if (folder)
        return error_set(error, "it lies in %s, which no sandbox may see", folder);
    return hold(sockets, real, real, error) && hold(sockets, real, path, error);
}

bool passed_sockets_take(struct passed_sockets *sockets, const char *const *paths,
                         const struct paths *hidden, struct error *error)
{
    for (const char *const *path = paths; path && *path; path++)
        if (!take(sockets, *path, hidden, error))
            return error_prefix(error, "--socket %s", *path);
    return true;
}

bool passed_sockets_include(const struct passed_sockets *sockets, const char *path)
{
    for (size_t i = 0; i < sockets->paths.count; i++)
        if (path_is(path, &sockets->held[i].file))
            return true;
    return false;
}

/* If the path is missing, a folder in memory covers it, so nothing is made on the host. */
static bool put_back(int copy, const char *path, struct error *error)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s", path);
    if (!dir_make(dirname(folder), 0755, error))
        return false;
    return ((mknod(path, S_IFREG, 0) == 0 || errno == EEXIST) &&
            mount_attach(copy, AT_FDCWD, path)) ||
           error_system(error, "cannot mount it");
}

bool passed_sockets_restore(struct passed_sockets *sockets, struct error *error)
{
    for (size_t i = 0; i < sockets->paths.count; i++) {
        const char *path = sockets->paths.items[i];
        if (!path_is(path, &sockets->held[i].file) && !put_back(sockets->held[i].copy, path, error))
            return error_prefix(error, "--socket %s", path);
        fd_close(&sockets->held[i].copy);
    }
    return true;
}
