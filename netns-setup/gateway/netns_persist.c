#include "netns-setup/gateway/netns_persist.h"

#include "base/text.h"
#include "netns-setup/gateway/ns_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Numbers that few processes use. Were the link to /proc/PID/ns/net, then after the holder's
 * death it could lead to whatever network the next process with that number is in.
 */
#define HELD_NETWORK_FD 250
#define HELD_USER_FD 251

struct path {
    char text[PATH_MAX + 16];
};

static struct path path_in(const char *folder, const char *name)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static bool persist_by_mount(int namespace, const char *folder)
{
    char source[32];
    (void)snprintf(source, sizeof source, "/proc/self/fd/%d", namespace);
    struct path target = path_in(folder, NETNS_FILE);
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
    const char *folder; /* its working folder, by which it is recognised */
    pid_t pid;
};

static bool arrange_files(posix_spawn_file_actions_t *actions, const struct holder *holder)
{
    /* By way of 0 and 1, in case either has the other's final number. */
    return !posix_spawn_file_actions_adddup2(actions, holder->network, 0) &&
           !posix_spawn_file_actions_adddup2(actions, holder->user, 1) &&
           !posix_spawn_file_actions_addclosefrom_np(actions, 2) &&
           !posix_spawn_file_actions_adddup2(actions, 0, HELD_NETWORK_FD) &&
           !posix_spawn_file_actions_adddup2(actions, 1, HELD_USER_FD) &&
           !posix_spawn_file_actions_addchdir_np(actions, holder->folder);
}

static bool arrange_process(posix_spawnattr_t *attributes)
{
    sigset_t none;
    sigemptyset(&none);
    return !posix_spawnattr_init(attributes) && !posix_spawnattr_setsigmask(attributes, &none) &&
           !posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
}

static bool start_holder(void *context, struct error *error)
{
    static char *const arguments[] = {"sleep", "infinity", NULL};
    static char *const environment[] = {NULL};
    struct holder *holder = context;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    if (!arrange_process(&attributes) || posix_spawn_file_actions_init(&actions))
        return error_memory(error);
    int number;
    errno = 0;
    if (arrange_files(&actions, holder))
        number = posix_spawnp(&holder->pid, "sleep", &actions, &attributes, arguments, environment);
    else /* no memory, or the held descriptors' numbers are past the limit */
        number = errno == ENOMEM ? ENOMEM : EMFILE;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = number;
    return number == 0 || error_system(error, "cannot start `sleep` to hold the namespace");
}

static bool link_to_holder(const struct holder *holder, const char *name, int fd)
{
    char target[48];
    (void)snprintf(target, sizeof target, "/proc/%d/fd/%d", (int)holder->pid, fd);
    return symlink(target, path_in(holder->folder, name).text) == 0;
}

static bool persist_by_holder(int namespace, const char *folder, struct error *error)
{
    CLEANUP(fd_close) int user = ioctl(namespace, NS_GET_USERNS);
    if (user < 0)
        return error_system(error, "cannot open the sandbox's user namespace");
    struct holder holder = {.network = namespace, .user = user, .folder = folder};
    if (!ns_call_in_child(start_holder, &holder, error))
        return false;
    if (link_to_holder(&holder, NETNS_FILE, HELD_NETWORK_FD) &&
        link_to_holder(&holder, USERNS_FILE, HELD_USER_FD))
        return true;
    error_system(error, "cannot link to the namespace from %s", folder);
    (void)kill(holder.pid, SIGKILL);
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
    struct path network = path_in(folder, NETNS_FILE);
    stop_holder(folder, network.text);
    (void)umount2(network.text, MNT_DETACH | UMOUNT_NOFOLLOW);
    /* Unlinking also removes the copies of the mount that other mount namespaces have. */
    (void)unlink(network.text);
    (void)unlink(path_in(folder, USERNS_FILE).text);
}
