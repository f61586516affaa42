#include "netns-setup/workload/drop_privs.h"

#include "netns-setup/caps.h"
#include "netns-setup/confine_landlock.h"
#include "netns-setup/confine_seccomp.h"
#include "netns-setup/workload/host_sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/kd.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/*
 * What root needs to install packages and run servers. They apply only in the sandbox's namespaces.
 */
#define ROOT_CAPABILITIES \
    (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) | \
     CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_KILL) | CAPABILITY(CAP_SETGID) | \
     CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETPCAP) | CAPABILITY(CAP_NET_BIND_SERVICE) | \
     CAPABILITY(CAP_NET_ADMIN) | CAPABILITY(CAP_NET_RAW) | CAPABILITY(CAP_SYS_CHROOT) | \
     CAPABILITY(CAP_AUDIT_WRITE) | CAPABILITY(CAP_SETFCAP))

/* These fail with ENOSYS, so that programs fall back to other calls. */
static const struct call_rule missing[] = {
    /* io_uring makes sockets without calling socket. */
    {CALL(io_uring_setup)},
    /* Keyrings are shared with the host, where a missing key starts a helper such as a resolver. */
    {CALL(add_key)},
    {CALL(request_key)},
    {CALL(keyctl)},
};

/*
 * Network namespaces do not confine vsock, and may not confine other families. The families up to
 * AF_PACKET, which include Unix, IP and netlink, are either confined or available only in the
 * host's namespace.
 */
static const struct call_rule foreign_sockets[] = {
    {CALL(socket), {{0, SCMP_CMP_GT, AF_PACKET, 0}}},
};

static const struct call_rule forbidden[] = {
    /* Injecting terminal input, pasting into a console, and changing a console's key map. */
    {CALL(ioctl), {INT_IS(1, TIOCSTI)}},
    {CALL(ioctl), {INT_IS(1, TIOCLINUX)}},
    {CALL(ioctl), {INT_IS(1, KDSKBENT)}},
    {CALL(ioctl), {INT_IS(1, KDSKBSENT)}},
    /*
     * With O_ASYNC, the terminal would send SIGSTOP to its foreground group, supervisor included.
     */
    {CALL(fcntl), {INT_IS(1, F_SETSIG), INT_IS(2, SIGSTOP)}},
    {CALL(fcntl64), {INT_IS(1, F_SETSIG), INT_IS(2, SIGSTOP)}},
    /* Opens a file without a path look-up, and so bypasses the masks. */
    {CALL(open_by_handle_at)},
};

/* Landlock refuses these on recent kernels. The filter makes every kernel behave alike. */
static const struct call_rule mounting[] = {
    {CALL(mount)},  {CALL(umount)}, {CALL(umount2)},    {CALL(pivot_root)},
    {CALL(fsopen)}, {CALL(fspick)}, {CALL(move_mount)}, {CALL(mount_setattr)},
};

/* kill(0, ...) would reach the caller's processes. SIGTSTP is allowed, as Ctrl-Z sends it too. */
static const struct call_rule signalling_group[] = {
    {CALL(kill), {INT_IS(0, 0), {1, SCMP_CMP_NE, SIGTSTP, 0}}},
};

static bool load_seccomp(bool allow_mounts, uint32_t on_mount, int *listener, struct error *error)
{
    bool scoped = landlock_abi() >= LANDLOCK_ABI_SCOPES;
    const struct call_group groups[] = {
        {SCMP_ACT_ERRNO(ENOSYS), missing, ARRAY_LENGTH(missing)},
        {SCMP_ACT_ERRNO(EAFNOSUPPORT), foreign_sockets, ARRAY_LENGTH(foreign_sockets)},
        {SCMP_ACT_ERRNO(EPERM), forbidden, ARRAY_LENGTH(forbidden)},
        {on_mount, mounting, allow_mounts ? 0 : ARRAY_LENGTH(mounting)},
        {SCMP_ACT_ERRNO(EPERM), signalling_group, scoped ? 0 : ARRAY_LENGTH(signalling_group)},
    };
    const struct call_filter filter = {SCMP_ACT_ALLOW, true, groups, ARRAY_LENGTH(groups)};
    return call_filter_listen(&filter, listener, error);
}

/*
 * Refuses connections to every Unix socket that was bound outside the sandbox. A Landlock ruleset
 * with any filesystem right also forbids mounting, and forbids moving files between folders unless
 * REFER is granted.
 */
static bool load_landlock(bool allow_mounts, const struct path_list *sockets, struct error *error)
{
    if (allow_mounts || landlock_abi() < LANDLOCK_ABI_UNIX_SOCKETS)
        return landlock_confine(0, NULL, 0, error);
    struct landlock_grant grants[1 + 2 * PASSED_SOCKETS_MAX] = {{"/", LANDLOCK_RIGHT_REFER}};
    INVARIANT(sockets->count < ARRAY_LENGTH(grants));
    for (size_t i = 0; i < sockets->count; i++)
        grants[1 + i] = (struct landlock_grant){sockets->items[i], LANDLOCK_RIGHT_RESOLVE_UNIX};
    return landlock_confine(LANDLOCK_RIGHT_REFER | LANDLOCK_RIGHT_RESOLVE_UNIX, grants,
                            1 + sockets->count, error);
}

bool drop_privs(const struct workload_user *user, const struct workload_spec *spec,
                const struct path_list *sockets, int *mount_listener, struct error *error)
{
    uint64_t kept = user->uid == 0 ? ROOT_CAPABILITIES : 0;
    /*
     * The kernel refuses to execute a program, such as ping, whose file capabilities are outside
     * the bounding set. With them in the set the program runs, and no_new_privs withholds them.
     */
    if (!privilege_bound(ROOT_CAPABILITIES, error) ||
        !load_landlock(spec->allow_mounts, sockets, error) || !user_assume(user, error) ||
        !privilege_drop(kept, error))
        return false;
    /* A process can have only one seccomp listener, and a container may have taken it. */
    if (spec->hint && !spec->allow_mounts &&
        load_seccomp(false, SCMP_ACT_NOTIFY, mount_listener, error))
        return true;
    return load_seccomp(spec->allow_mounts, SCMP_ACT_ERRNO(EPERM), mount_listener, error);
}

bool drop_privs_refuse_mount(int listener)
{
    struct seccomp_notif request = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0)
        return false;
    struct seccomp_notif_resp refusal = {.id = request.id, .error = -EPERM};
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &refusal);
    return true;
}
