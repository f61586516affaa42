#include "netns-setup/gateway/namespace.h"

#include "base/address.h"
#include "base/file.h"
#include "netns-setup/gateway/ns_call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define OWN_NAMESPACE "/proc/thread-self/ns/net"
/* Most of the file is the list of groups: up to 65,536, of up to 11 bytes each. */
#define STATUS_MAX (1024 * 1024)

static const struct {
    unsigned number;
    const char *name;
} dangerous[] = {
    {CAP_SYS_ADMIN, "CAP_SYS_ADMIN"},   /* enters other namespaces */
    {CAP_NET_ADMIN, "CAP_NET_ADMIN"},   /* changes their links */
    {CAP_SYS_MODULE, "CAP_SYS_MODULE"}, /* changes the kernel, as do the next two */
    {CAP_SYS_RAWIO, "CAP_SYS_RAWIO"},
    {CAP_SYS_BOOT, "CAP_SYS_BOOT"},
    {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH"}, /* opens the host's files by handle */
};

/* Whether /proc/PID/LEAF and /proc/self/LEAF are the same file. */
static bool compare_with_own(pid_t pid, const char *leaf, bool *same, struct error *error)
{
    char other_path[48];
    char own_path[48];
    (void)snprintf(other_path, sizeof other_path, "/proc/%d/%s", (int)pid, leaf);
    (void)snprintf(own_path, sizeof own_path, "/proc/self/%s", leaf);
    struct stat other;
    struct stat own;
    if (stat(other_path, &other) < 0 || stat(own_path, &own) < 0)
        return error_system(error, "cannot examine %s", other_path);
    *same = other.st_dev == own.st_dev && other.st_ino == own.st_ino;
    return true;
}

/* `label` starts with a newline, which the kernel escapes in the one field that a process sets. */
static bool read_field(const char *status, const char *label, uint64_t *value)
{
    const char *found = strstr(status, label);
    if (found)
        *value = strtoull(found + strlen(label), NULL, 16);
    return found != NULL;
}

/* The capabilities that the process has, and those that a setuid program would give it. */
static bool read_capabilities(pid_t pid, uint64_t *capabilities, struct error *error)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
    CLEANUP(buffer_free) struct buffer content = BUFFER(STATUS_MAX);
    if (!file_read(path, &content, error))
        return false;
    CLEANUP(pointer_free) char *status = text_copy(buffer_text(&content));
    if (!status)
        return error_memory(error);
    uint64_t permitted;
    uint64_t bounding;
    uint64_t no_new_privileges;
    if (!read_field(status, "\nCapPrm:", &permitted) ||
        !read_field(status, "\nCapBnd:", &bounding) ||
        !read_field(status, "\nNoNewPrivs:", &no_new_privileges))
        return error_set(error, "%s does not list the process's capabilities", path);
    *capabilities = no_new_privileges ? permitted : permitted | bounding;
    return true;
}

/*
 * Fails if the process has a root directory of its own, and holds or could regain one of those
 * capabilities in the caller's user namespace. A process on the caller's root directory passes: it
 * is the operator's own, like `unshare --net`, or a runtime's that is still setting up.
 */
static bool container_check_unprivileged(pid_t pid, struct error *error)
{
    bool same_users = false;
    bool same_root = false;
    uint64_t capabilities = 0;
    if (!compare_with_own(pid, "ns/user", &same_users, error) ||
        !compare_with_own(pid, "root", &same_root, error))
        return false;
    if (!same_users || same_root)
        return true;
    if (!read_capabilities(pid, &capabilities, error))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(dangerous); i++)
        if (capabilities >> dangerous[i].number & 1)
            return error_set(error,
                             "process %d is in a privileged container: with %s it could get round "
                             "the gateway; start it without --privileged or that capability, or in "
                             "a user namespace",
                             (int)pid, dangerous[i].name);
    return true;
}

static bool open_checked(const char *path, int *namespace, struct error *error)
{
    /* Check the file system first, because opening a device or a pipe has side effects. */
    struct statfs filesystem;
    if (statfs(path, &filesystem) < 0)
        return error_system(error, "cannot open the network namespace %s", path);
    if (filesystem.f_type != NSFS_MAGIC)
        return error_set(error, "%s is not a namespace; give a path like /run/netns/NAME", path);

    struct stat found;
    struct stat own;
    *namespace = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (*namespace < 0 || fstat(*namespace, &found) < 0 || stat(OWN_NAMESPACE, &own) < 0)
        return error_system(error, "cannot open the network namespace %s", path);
    if (ioctl(*namespace, NS_GET_NSTYPE) != CLONE_NEWNET)
        return error_set(error, "%s is a namespace, but not a network namespace", path);
    if (found.st_dev == own.st_dev && found.st_ino == own.st_ino)
        return error_set(error,
                         "%s is Postern's own network namespace; start the sandbox in one of its "
                         "own, as `--network none` does",
                         path);
    return true;
}

int namespace_open(const char *path, struct error *error)
{
    CLEANUP(fd_close) int namespace = -1;
    return open_checked(path, &namespace, error) ? fd_take(&namespace) : -1;
}

int namespace_open_pid(pid_t pid, struct error *error)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/ns/net", (int)pid);
    CLEANUP(fd_close) int namespace = namespace_open(path, error);
    if (namespace < 0 && error->number == ENOENT)
        error_remedy(error, "is process %d still running?", (int)pid);
    return namespace >= 0 && container_check_unprivileged(pid, error) ? fd_take(&namespace) : -1;
}

static bool open_own(void *context, struct error *error)
{
    int *namespace = context;
    *namespace = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    return *namespace >= 0 || error_system(error, "cannot open " OWN_NAMESPACE);
}

int namespace_make(struct error *error)
{
    int namespace = -1;
    return ns_call_new(true, open_own, &namespace, error) ? namespace : -1;
}

struct socket_job {
    int family;
    int fd;
};

static bool make_socket(void *context, struct error *error)
{
    struct socket_job *job = context;
    job->fd = socket(job->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return job->fd >= 0 || error_system(error, "cannot make a socket in the sandbox");
}

int namespace_tcp_socket(int namespace, int family, struct error *error)
{
    struct socket_job job = {.family = family};
    return ns_call(namespace, make_socket, &job, error) ? job.fd : -1;
}

static int listen_inside(int namespace, const struct endpoint *at, struct error *error)
{
    CLEANUP(fd_close) int fd = namespace_tcp_socket(namespace, address_family(&at->address), error);
    if (fd < 0)
        return -1;
    struct sockaddr_storage storage;
    socklen_t length = endpoint_to_socket(at, &storage);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&storage, length) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd_take(&fd);
    error_system(error, "cannot listen on port %u in the sandbox", at->port);
    return -1;
}

bool namespace_listen(int namespace, uint16_t port, int listeners[2], struct error *error)
{
    struct endpoint four = {address_from_u32(INADDR_LOOPBACK), port};
    struct endpoint six = {address_from_bytes(AF_INET6, &in6addr_loopback), port};
    listeners[1] = -1;
    listeners[0] = listen_inside(namespace, &four, error);
    if (listeners[0] < 0)
        return false;
    listeners[1] = listen_inside(namespace, &six, error);
    if (listeners[1] >= 0 || error->number == EAFNOSUPPORT || error->number == EADDRNOTAVAIL)
        return true;
    fd_close(&listeners[0]);
    return false;
}
