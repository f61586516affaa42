#include "netns-setup/gateway/netns_persist.h"

#include "base/text.h"
#include "netns-setup/gateway/ns_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <linux/nsfs.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Numbers that few processes use. A link to /proc/PID/ns/net could, after the holder's death,
 * lead to the network of whichever process next gets that PID.
 */
#define HELD_NETWORK_FD 250
#define HELD_USER_FD 251

struct link_path {
    char text[PATH_MAX + 16];
};

static struct link_path path_in(const char *folder, const char *name)
{
    struct link_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static bool persist_by_mount(int namespace, const char *folder)
{
    char source[32];
    (void)snprintf(source, sizeof source, "/proc/self/fd/%d", namespace);
    struct link_path target = path_in(folder, NETNS_FILE);
    if (mknod(target.text, S_IFREG | 0400, 0) < 0)
        return false;
    if (mount(source, target.text, NULL, MS_BIND, NULL) == 0)
        return true;
    int number = errno;
    (void)unlink(target.text);
    errno = number;
    return false;
}

struct holder {
    int network, user;
    const char *folder; /* its working directory, by which it is recognised */
};

static bool link_own_descriptor(int fd, const char *name)
{
    char target[48];
    (void)snprintf(target, sizeof target, "/proc/%d/fd/%d", (int)getpid(), fd);
    return symlink(target, name) == 0;
}

/*
 * Runs in the holder, before it becomes `sleep`. The holder makes the links itself, and has the
 * daemon's lock on the state folder until then. So whenever the daemon is killed, the next daemon
 * finds a link to every holder.
 */
static bool prepare_holder(void *context, struct error *error)
{
    const struct holder *holder = context;
    /* By way of 0 and 1, in case either descriptor has the other's final number. */
    if (dup2(holder->network, 0) < 0 || dup2(holder->user, 1) < 0 ||
        close_range(2, ~0U, CLOSE_RANGE_CLOEXEC) < 0 || dup2(0, HELD_NETWORK_FD) < 0 ||
        dup2(1, HELD_USER_FD) < 0) {
        errno = errno == EBADF ? EMFILE : errno; /* the held numbers are past the limit */
        return error_system(error, "cannot hold the namespace open");
    }
    return (setsid() > 0 && chdir(holder->folder) == 0 &&
            link_own_descriptor(HELD_NETWORK_FD, NETNS_FILE) &&
            link_own_descriptor(HELD_USER_FD, USERNS_FILE)) ||
           error_system(error, "cannot link to the namespace from %s", holder->folder);
}

static bool persist_by_holder(int namespace, const char *folder, struct error *error)
{
    CLEANUP(fd_close) int user = ioctl(namespace, NS_GET_USERNS);
    if (user < 0)
        return error_system(error, "cannot open the sandbox's user namespace");
    struct holder holder = {.network = namespace, .user = user, .folder = folder};
    if (ns_call_and_exec(prepare_holder, &holder, (char *[]){"sleep", "infinity", NULL}, error))
        return true;
    netns_unpersist(folder);
    return false;
}

bool netns_persist(int namespace, const char *folder, struct error *error)
{
    if (persist_by_mount(namespace, folder))
        return true;
    if (errno != EPERM)
        return error_system(error, "cannot mount the namespace in %s", folder);
    return persist_by_holder(namespace, folder, error);
}

/* The number in a link's "/proc/PID/...", or 0. */
static pid_t linked_process(const char *link)
{
    char target[48];
    ssize_t length = readlink(link, target, sizeof target);
    struct text rest = {target, length < 0 ? 0 : (size_t)length};
    uint64_t pid;
    if (!text_starts(rest, TEXT("/proc/")))
        return 0;
    rest = text_skip(rest, TEXT("/proc/").length);
    return text_to_number(text_split(&rest, '/'), INT_MAX, &pid) ? (pid_t)pid : 0;
}

static void stop_holder(const char *folder, const char *link)
{
    pid_t pid = linked_process(link);
    char working_folder[32];
    (void)snprintf(working_folder, sizeof working_folder, "/proc/%d/cwd", (int)pid);
    struct stat ours;
    struct stat other;
    if (pid > 0 && access(link, F_OK) == 0 && stat(folder, &ours) == 0 &&
        stat(working_folder, &other) == 0 && ours.st_dev == other.st_dev &&
        ours.st_ino == other.st_ino)
        (void)kill(pid, SIGKILL);
}

void netns_unpersist(const char *folder)
{
    struct link_path network = path_in(folder, NETNS_FILE);
    stop_holder(folder, network.text);
    (void)umount2(network.text, MNT_DETACH | UMOUNT_NOFOLLOW);
    /* Unlinking also removes the copies of the mount that other mount namespaces have. */
    (void)unlink(network.text);
    (void)unlink(path_in(folder, USERNS_FILE).text);
}
