#include "netns-setup/gateway/namespace.h"

#include "base/address.h"
#include "netns-setup/gateway/check_caps.h"
#include "netns-setup/gateway/ns_call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define OWN_NAMESPACE "/proc/self/ns/net"

static bool open_checked(const char *path, int *namespace, struct error *error)
{
    /* Looks before it opens, since opening a device or a pipe has effects. */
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

struct socket_order {
    int family;
    int fd;
};

static bool make_socket(void *context, struct error *error)
{
    struct socket_order *order = context;
    order->fd = socket(order->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return order->fd >= 0 || error_system(error, "cannot make a socket in the sandbox");
}

int namespace_tcp_socket(int namespace, int family, struct error *error)
{
    struct socket_order order = {.family = family};
    return ns_call(namespace, make_socket, &order, error) ? order.fd : -1;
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
