#include "supervisor/daemon/state_dir.h"

#include "base/file.h"
#include "base/safe_open.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

int state_dir_claim(const char *path, struct error *error)
{
    if (!dir_make(path, 0700, error))
        return -1;
    CLEANUP(fd_close) int fd = safe_open(path, O_RDONLY | O_DIRECTORY, 0, error);
    if (fd < 0)
        return -1;
    struct stat status;
    if (fstat(fd, &status) != 0)
        error_system(error, "cannot examine %s", path);
    else if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        error_set(error,
                  "others can write to %s, and so could plant policies and keys there; make it "
                  "yours alone (chmod 700)",
                  path);
    else if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        error_set(error, "another daemon is using %s; stop it", path);
    else
        return fd_take(&fd);
    return -1;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by FOLDER_DEPTH_MAX */
static bool remove_at(int parent, const char *name, dev_t device, int depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return true;
    CLEANUP(fd_close)
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (depth > FOLDER_DEPTH_MAX || fd < 0 || fstat(fd, &status) != 0 ||
        (depth > 0 && status.st_dev != device))
        return false;
    DIR *entries = fdopendir(fd);
    if (!entries)
        return false;
    int folder = fd_take(&fd);
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_at(folder, entry->d_name, status.st_dev, depth + 1);
    closedir(entries);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool state_dir_remove(const char *path)
{
    return remove_at(AT_FDCWD, path, 0, 0);
}
