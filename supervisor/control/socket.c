#include "supervisor/control/socket.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 4096

/* sun_path holds 107 bytes. A longer path is reached through /proc/self/fd and its open folder. */
struct socket_name {
    struct sockaddr_un address;
    int folder;
};

#define SOCKET_NAME ((struct socket_name){.address.sun_family = AF_UNIX, .folder = -1})

static void socket_name_free(struct socket_name *name)
{
    fd_close(&name->folder);
}

/* Leaves errno set on failure. */
static bool socket_name_make(struct socket_name *name, const struct path *path)
{
    const int size = sizeof name->address.sun_path;
    if (snprintf(name->address.sun_path, size, "%s", path->text) < size)
        return true;
    name->folder = open(path_parent(path).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (name->folder < 0)
        return false;
    errno = ENAMETOOLONG;
    return snprintf(name->address.sun_path, size, "/proc/self/fd/%d%s", name->folder,
                    strrchr(path->text, '/')) < size;
}

static struct ucred peer_of(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0
               ? peer
               : (struct ucred){.uid = (uid_t)-1};
}

bool control_socket_peer_trusted(int fd)
{
    uid_t uid = peer_of(fd).uid;
    return uid == 0 || uid == geteuid();
}

int control_socket_connect(const struct path *path, int seconds, struct error *error)
{
    CLEANUP(socket_name_free) struct socket_name name = SOCKET_NAME;
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval wait = {.tv_sec = seconds};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait) != 0 ||
        !socket_name_make(&name, path) ||
        connect(fd, (struct sockaddr *)&name.address, sizeof name.address) != 0) {
        error_system(error, "cannot reach Postern at %s", path->text);
        return -1;
    }
    /* The request may hold secrets, so the listener must be trusted. */
    if (control_socket_peer_trusted(fd) || geteuid() == 0)
        return fd_take(&fd);
    error_set(error, "%s is another user's; name your own daemon's with --control", path->text);
    return -1;
}

bool control_socket_peer_stopped(int fd)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/status", (int)peer_of(fd).pid);
    CLEANUP(buffer_free) struct buffer status = BUFFER(64 * 1024);
    struct error ignored;
    return file_read(path, &status, &ignored) &&
           text_find_text(buffer_text(&status), TEXT("\nState:\tT")) < buffer_length(&status);
}

static bool remove_stale_socket(const struct path *path, struct error *error)
{
    struct stat status;
    if (lstat(path->text, &status) != 0)
        return dir_make(path_parent(path).text, 0700, error);
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, "%s is not a socket; choose another --control", path->text);
    CLEANUP(fd_close) int probe = control_socket_connect(path, 1, error);
    if (probe < 0)
        return error->number == ECONNREFUSED &&
               (unlink(path->text) == 0 || error_system(error, "cannot replace %s", path->text));
    error_set(error, "Postern is already listening at %s; stop it, or choose another --control",
              path->text);
    error->number = EADDRINUSE;
    return false;
}

int control_socket_listen(const struct path *path, struct error *error)
{
    if (!remove_stale_socket(path, error))
        return -1;
    CLEANUP(socket_name_free) struct socket_name name = SOCKET_NAME;
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The file takes its mode from the socket's. */
    if (fd >= 0 && fchmod(fd, 0600) == 0 && socket_name_make(&name, path) &&
        bind(fd, (struct sockaddr *)&name.address, sizeof name.address) == 0 &&
        listen(fd, BACKLOG) == 0)
        return fd_take(&fd);
    error_system(error, "cannot listen at %s", path->text);
    error_remedy(error, "choose another --control");
    return -1;
}

static bool is_our_namespace(const struct stat *theirs, const char *kind)
{
    char path[32];
    struct stat ours;
    (void)snprintf(path, sizeof path, "/proc/self/ns/%s", kind);
    return stat(path, &ours) == 0 && ours.st_dev == theirs->st_dev && ours.st_ino == theirs->st_ino;
}

static bool shares_namespace(pid_t pid, const char *kind)
{
    char path[48];
    struct stat theirs;
    (void)snprintf(path, sizeof path, "/proc/%d/ns/%s", (int)pid, kind);
    return stat(path, &theirs) == 0 && is_our_namespace(&theirs, kind);
}

union one_descriptor {
    struct cmsghdr header;
    char space[CMSG_LEN(sizeof(int))]; /* CMSG_SPACE's padding would fit a second descriptor */
};

ssize_t control_socket_send(int fd, struct text bytes, bool first)
{
    CLEANUP(fd_close) int userns = first ? open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC) : -1;
    union one_descriptor rights = {.header = {.cmsg_len = sizeof rights.space,
                                              .cmsg_level = SOL_SOCKET,
                                              .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &userns, sizeof userns);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes.data, bytes.length},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = userns < 0 ? 0 : sizeof rights.space};
    return sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/*
 * A client that found this process stopped has exited by now, so /proc no longer shows its user
 * namespace. It sent a descriptor of that namespace, which no process in a nested one can open.
 */
static bool sent_our_user_namespace(int fd)
{
    char byte;
    union one_descriptor rights = {.space = ""};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights.space};
    if (recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1 ||
        rights.header.cmsg_type != SCM_RIGHTS || rights.header.cmsg_len != sizeof rights.space)
        return false;
    CLEANUP(fd_close) int userns = -1;
    memcpy(&userns, CMSG_DATA(&rights.header), sizeof userns);
    struct stat theirs;
    return fstat(userns, &theirs) == 0 && is_our_namespace(&theirs, "user");
}

static uint64_t network_of(int fd)
{
    uint64_t cookie = 0;
    socklen_t size = sizeof cookie;
    return getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

/*
 * The kernel makes the accepted socket in the network namespace of the client's, which cannot be
 * raced as a process id can. Before Linux 5.14 there is no cookie, and the process id is used.
 */
static bool shares_network(int fd, pid_t pid)
{
    uint64_t theirs = network_of(fd);
    if (!theirs)
        return shares_namespace(pid, "net");
    /* Cached, so that a `cut` needs no descriptor other than its connection. */
    static uint64_t ours;
    CLEANUP(fd_close) int sample = ours ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (sample >= 0)
        ours = network_of(sample);
    return theirs == ours;
}

bool control_socket_admit(int fd, uid_t *uid, struct error *error)
{
    struct ucred peer = peer_of(fd);
    *uid = peer.uid;
    if (!control_socket_peer_trusted(fd))
        return error_set(error, "only root and the user who started Postern may control it");
    /* /proc does not show a more privileged peer: the container's host, or root if we are not. */
    bool privileged = peer.pid == 0 || (peer.uid == 0 && geteuid() != 0);
    errno = 0;
    if (shares_network(fd, peer.pid) &&
        (privileged || shares_namespace(peer.pid, "user") || sent_our_user_namespace(fd)))
        return true;
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return error_system(error, "cannot check the caller's namespaces");
    return error_set(error,
                     "Postern takes no commands from other namespaces; run this where it runs");
}
