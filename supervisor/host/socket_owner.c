/*
 * Only links and `status` are read. Following a link could wait for a file system that the sandbox
 * serves, and `stat` and `cmdline` take locks that a process can keep held.
 */
#include "supervisor/host/socket_owner.h"

#include "base/clock.h"
#include "base/file.h"
#include "netns-setup/gateway/ns_call.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATUS_MAX (1024 * 1024) /* it lists every group */
#define PIDS_BYTES_MAX (16 * 1024 * 1024)

struct owner_scan {
    struct socket_owners *owners;
    struct process_command *searches;
    uint32_t
        inodes[PROCESS_SEARCHES_MAX]; /* 0 for a socket that is gone, or whose owner is found */
    size_t count, left;
    uint64_t deadline_us;
};

static bool open_diag(void *context, struct error *error)
{
    struct socket_owners *owners = context;
    owners->diag = netlink_open(NETLINK_SOCK_DIAG, 0);
    return owners->diag || error_system(error, "cannot open a sock_diag socket");
}

bool socket_owners_open(struct socket_owners *owners, int namespace, struct error *error)
{
    struct stat status;
    if (fstat(namespace, &status) != 0)
        return error_system(error, "cannot identify the sandbox's namespace");
    (void)snprintf(owners->namespace, sizeof owners->namespace, "net:[%ju]",
                   (uintmax_t)status.st_ino);
    return ns_call(namespace, open_diag, owners, error);
}

void socket_owners_close(struct socket_owners *owners)
{
    netlink_close(&owners->diag);
}

/* If the connection is gone, the kernel answers with a listener on its port, if there is one. */
static void read_inode(const struct nlmsghdr *message, void *inode)
{
    const struct inet_diag_msg *found = mnl_nlmsg_get_payload(message);
    if (mnl_nlmsg_get_payload_len(message) >= sizeof *found && found->idiag_state != TCP_LISTEN)
        *(uint32_t *)inode = found->idiag_inode;
}

static uint32_t inode_of(struct mnl_socket *diag, const struct client_socket *socket)
{
    /* For UDP the kernel wants the addresses of a datagram that the socket would receive. */
    bool swap = socket->protocol == IPPROTO_UDP;
    struct inet_diag_req_v2 query = {
        .sdiag_family = (uint8_t)address_family(&socket->from),
        .sdiag_protocol = (uint8_t)socket->protocol,
        .id = {.idiag_sport = htons(swap ? socket->to_port : socket->from_port),
               .idiag_dport = htons(swap ? socket->from_port : socket->to_port),
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    memcpy(query.id.idiag_src, swap ? socket->to.bytes : socket->from.bytes,
           sizeof socket->to.bytes);
    memcpy(query.id.idiag_dst, swap ? socket->from.bytes : socket->to.bytes,
           sizeof socket->to.bytes);
    struct netlink_request request;
    uint32_t inode = 0;
    struct nlmsghdr *message =
        netlink_begin(&request, SOCK_DIAG_BY_FAMILY, 0, &query, sizeof query);
    return netlink_query(diag, message, read_inode, &inode) ? inode : 0;
}

/* Empty if the link cannot be read. */
static struct text link_text(int dir, const char *path, char *space, size_t size)
{
    ssize_t length = readlinkat(dir, path, space, size);
    return (struct text){space, length > 0 ? (size_t)length : 0};
}

struct proc_path {
    char text[32];
};

static struct proc_path proc_path(pid_t pid, const char *leaf)
{
    struct proc_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, leaf);
    return path;
}

static bool is_inside(const struct socket_owners *owners, pid_t pid)
{
    char space[sizeof owners->namespace];
    return text_equal(link_text(AT_FDCWD, proc_path(pid, "ns/net").text, space, sizeof space),
                      text_of(owners->namespace));
}

/* The kernel escapes a newline in the name, so no name can pass for another field. */
static struct text status_field(struct text status, const char *key)
{
    while (status.length) {
        struct text line = text_split(&status, '\n');
        if (text_equal(text_split(&line, '\t'), text_of(key)))
            return line;
    }
    return TEXT("");
}

static struct text last_part(struct text text, char separator)
{
    while (text_has(text, separator))
        text_split(&text, separator);
    return text;
}

static uint32_t status_pid(struct text status, const char *key)
{
    uint64_t pid;
    return text_to_number(last_part(status_field(status, key), '\t'), INT32_MAX, &pid)
               ? (uint32_t)pid
               : 0;
}

/*
 * The kernel's name for a process suits scripts, which it names after the script. But it is cut to
 * 15 bytes, Node.js replaces it with its thread's name, and npm adds its arguments after a space.
 */
static struct text choose_name(struct text name, struct text executable)
{
    struct text file = last_part(executable, '/');
    if (file.length &&
        (text_ends(name, TEXT("MainThread")) || (name.length == 15 && text_starts(file, name))))
        name = file;
    return text_split(&name, ' ');
}

/* Returns the parent to describe next, or 0. */
static pid_t describe_one(pid_t pid, struct process_info *process)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(STATUS_MAX);
    struct error gone;
    if (!file_read(proc_path(pid, "status").text, &content, &gone))
        return 0;
    struct text status = buffer_text(&content);
    pid_t parent = (pid_t)status_pid(status, "PPid:");
    if (parent == getpid()) /* a run's init, which is Postern's own */
        return 0;
    if (!process->pid) {
        process->pid = status_pid(status, "NSpid:");
        process->host_pid = (uint32_t)pid;
    }
    char space[PATH_MAX];
    struct text executable = link_text(AT_FDCWD, proc_path(pid, "exe").text, space, sizeof space);
    return process_add_name(process, choose_name(status_field(status, "Name:"), executable))
               ? parent
               : 0;
}

static bool is_over(const struct owner_scan *scan)
{
    return !scan->left || clock_monotonic_us() > scan->deadline_us;
}

/* `process` is described for its first socket, and used again for any others. */
static void match_socket(struct owner_scan *scan, pid_t pid, uint64_t inode,
                         struct process_info *process)
{
    for (size_t i = 0; i < scan->count; i++) {
        if (scan->inodes[i] != inode)
            continue;
        for (pid_t next = process->pid ? 0 : pid; next && is_inside(scan->owners, next);)
            next = describe_one(next, process);
        scan->searches[i].process = *process;
        scan->inodes[i] = 0;
        scan->left--;
        scan->owners->last_owner = pid;
    }
}

static void scan_process(struct owner_scan *scan, pid_t pid)
{
    DIR *fds = is_inside(scan->owners, pid) ? opendir(proc_path(pid, "fd").text) : NULL;
    if (!fds)
        return;
    struct process_info process = {0};
    for (const struct dirent *entry; !is_over(scan) && (entry = readdir(fds));) {
        char space[32];
        struct text link = link_text(dirfd(fds), entry->d_name, space, sizeof space);
        uint64_t inode;
        if (text_equal(text_split(&link, '['), TEXT("socket:")) &&
            text_to_number(text_split(&link, ']'), UINT32_MAX, &inode) && inode)
            match_socket(scan, pid, inode, &process);
    }
    closedir(fds);
}

/* From the highest pid down, as a new process is the likeliest to have made a new socket. */
static void scan_all(struct owner_scan *scan)
{
    CLEANUP(buffer_free) struct buffer list = BUFFER(PIDS_BYTES_MAX);
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (const struct dirent *entry; !is_over(scan) && (entry = readdir(proc));) {
        uint64_t number;
        if (text_to_number(text_of(entry->d_name), INT32_MAX, &number))
            buffer_add(&list, (struct text){(const char *)&(pid_t){(pid_t)number}, sizeof(pid_t)});
    }
    closedir(proc);
    const pid_t *pids = (const void *)list.data;
    for (size_t i = buffer_length(&list) / sizeof *pids; i > 0 && !is_over(scan); i--)
        scan_process(scan, pids[i - 1]);
}

void socket_owners_find(struct socket_owners *owners, struct process_command *searches,
                        size_t count, uint64_t deadline_us)
{
    struct owner_scan scan = {owners, searches, .count = count, .deadline_us = deadline_us};
    INVARIANT(count <= PROCESS_SEARCHES_MAX);
    for (size_t i = 0; i < count; i++)
        scan.left += (scan.inodes[i] = inode_of(owners->diag, &searches[i].socket)) != 0;
    if (scan.left && owners->last_owner)
        scan_process(&scan, owners->last_owner);
    if (scan.left)
        scan_all(&scan);
}
