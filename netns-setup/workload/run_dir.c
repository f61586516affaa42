#include "netns-setup/workload/run_dir.h"

#include "base/file.h"
#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RUN "/run"

/* Removable disks, and programs on NixOS. */
static const char *const kept_folders[] = {RUN "/media", RUN "/wrappers"};

static bool kept(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(kept_folders); i++)
        if (path_within(path, kept_folders[i]))
            return true;
    return false;
}

bool run_folder_covers(const char *path)
{
    const char *rest = path_within(path, RUN);
    return rest && *rest && !kept(path);
}

static bool carry_over(int host, const char *name, struct error *error)
{
    char path[PATH_MAX], target[PATH_MAX] = "";
    (void)snprintf(path, sizeof path, RUN "/%s", name);
    if (readlinkat(host, name, target, sizeof target - 1) > 0)
        return symlink(target, path) == 0 || error_system(error, "cannot make the link %s", path);
    if (!kept(path))
        return true;
    CLEANUP(fd_close) int copy = mount_copy(host, name);
    return (copy >= 0 && mkdir(path, 0755) == 0 && mount_attach(copy, AT_FDCWD, path)) ||
           error_system(error, "cannot keep %s", path);
}

/* Programs expect these to be there, and to be theirs to write in. */
static bool furnish(const struct identity *identity, struct error *error)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!dir_make(RUN "/lock", 01777, error))
        return false;
    if (!runtime || !path_within(runtime, RUN "/user") || strstr(runtime, ".."))
        return true;
    return dir_make(runtime, 0755, error) &&
           ((chmod(runtime, 0700) == 0 && chown(runtime, identity->uid, identity->gid) == 0) ||
            error_system(error, "cannot make the sandbox's %s", runtime));
}

bool run_folder_replace(const struct identity *identity, struct error *error)
{
    const struct stat like = {.st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid()};
    DIR *host = opendir(RUN);
    if (!host)
        return error_system(error, "cannot open " RUN);
    bool done = mount_memory(RUN, &like, error);
    for (const struct dirent *entry; done && (entry = readdir(host));)
        done = carry_over(dirfd(host), entry->d_name, error);
    closedir(host);
    return done && furnish(identity, error);
}
