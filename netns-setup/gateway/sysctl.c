#include "netns-setup/gateway/sysctl.h"

#include "base/file.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * In a shared /proc, the kernel's cache keeps every namespace's sys/net/ipv4 on one hash chain,
 * so each look-up is slower than the last. Root can have a /proc that is mounted nowhere and
 * whose cache goes with it, for a millisecond each time.
 */
static int open_proc(bool alone)
{
    CLEANUP(fd_close) int context = alone ? -1 : (int)syscall(SYS_fsopen, "proc", FSOPEN_CLOEXEC);
    int own = -1;
    if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        own = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
    return own >= 0 ? own : open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool set(int proc, const char *path, const char *value)
{
    CLEANUP(fd_close) int fd = openat(proc, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_fd(fd, text_of(value));
}

void sysctl_answer_every_refusal(bool alone)
{
    CLEANUP(fd_close) int proc = open_proc(alone);
    set(proc, "sys/net/ipv4/icmp_ratemask", "0");
    set(proc, "sys/net/ipv6/icmp/ratemask", "\n");
}

void sysctl_allow_ping(bool alone)
{
    static const char path[] = "sys/net/ipv4/ping_group_range";
    CLEANUP(fd_close) int proc = open_proc(alone);
    char own_group[32];
    (void)snprintf(own_group, sizeof own_group, "%u %u", getegid(), getegid());
    /* Both ends of the range must be mapped in the writer's user namespace. */
    if (!set(proc, path, "0 2147483647"))
        set(proc, path, own_group);
}
