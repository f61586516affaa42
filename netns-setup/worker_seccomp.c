/*
 * Absent on purpose: anything that starts a program or a thread, signals or traces another
 * process, enters a namespace, shortens a file or makes memory executable.
 */
#include "netns-setup/worker_seccomp.h"

#include "netns-setup/confine_seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define SOCKET_TYPE_MASK 0xf
#define IP_SOCKET(family, type) \
    CALL(socket), \
    { \
        INT_IS(0, family), BITS_ARE(1, SOCKET_TYPE_MASK, type), \
        { \
            2, SCMP_CMP_LE, IPPROTO_UDP, 0 \
        } \
    }

static const struct call_rule needed[] = {
    /* The event loop. */
    {CALL(epoll_create1)},
    {CALL(epoll_ctl)},
    {CALL(epoll_wait)},
    {CALL(epoll_pwait)},
    {CALL(eventfd2)}, /* libev's wake-up descriptor */
    {CALL(poll)},     /* whether a log that is a pipe has room */
    {CALL(ppoll)},

    /* Connections from sandboxes, to origins and to resolvers: TCP and UDP only. */
    {CALL(accept4)},
    {IP_SOCKET(AF_INET, SOCK_STREAM)},
    {IP_SOCKET(AF_INET, SOCK_DGRAM)},
    {IP_SOCKET(AF_INET6, SOCK_STREAM)},
    {IP_SOCKET(AF_INET6, SOCK_DGRAM)},
    {CALL(connect)},
    {CALL(bind)},        /* a resolver socket's source address */
    {CALL(getsockname)}, /* the address that a sandbox dialled */
    {CALL(getpeername)}, /* who a client of the explicit proxy is */
    {CALL(getsockopt)},  /* how a connect ended */
    {CALL(setsockopt)},  /* TCP's timing, keep-alive, reset on close */
    {CALL(shutdown)},    /* half-close */
    {CALL(close)},

    /* Moving bytes, on descriptors that it made or was given. */
    {CALL(read)},
    {CALL(write)},
    {CALL(writev)},
    {CALL(recvfrom)},
    {CALL(sendto)},
    {CALL(recvmsg)}, /* the channel's descriptors, and DNS packets' addresses */
    {CALL(sendmsg)},
    {CALL(pipe2)}, /* tunnels */
    {CALL(splice)},
    {CALL(pread64)},  /* blobs and ledgers */
    {CALL(pwrite64)}, /* ledgers; on the log it can only append */
    {CALL(fstat)},    /* what kind of file the log is, and how long a ledger */
    {CALL(newfstatat), {BITS_ARE(3, AT_EMPTY_PATH, AT_EMPTY_PATH)}}, /* glibc's fstat */
    {CALL(ioctl), {INT_IS(1, FIONREAD)}},                            /* bytes yet to be read */
    {CALL(ioctl), {INT_IS(1, SIOCOUTQ)}},                            /* and to be delivered */
    {CALL(fcntl), {INT_IS(1, F_GETPIPE_SZ)}},
    {CALL(fcntl), {INT_IS(1, F_SETPIPE_SZ)}},
    {CALL(fcntl), {INT_IS(1, F_DUPFD_CLOEXEC)}}, /* descriptors queued on the channel */
    {CALL(fcntl), {INT_IS(1, F_SETFD)}},         /* libev marks its own close-on-exec */
    {CALL(fcntl), {INT_IS(1, F_GET_SEALS)}},     /* policy images */
    {CALL(fcntl), {INT_IS(1, F_GETFL)}},
    {CALL(fcntl), {INT_IS(1, F_SETFL), BITS_ARE(2, O_APPEND, O_APPEND)}},

    /* malloc, and mapping ledgers. */
    {CALL(brk)},
    {CALL(mmap), {BITS_ARE(2, PROT_EXEC, 0)}},
    {CALL(mprotect), {BITS_ARE(2, PROT_EXEC, 0)}},
    {CALL(mremap)},
    {CALL(munmap)},
    {CALL(madvise)},

    /* What the libraries ask about the process and the machine. */
    {CALL(getrandom)},
    {CALL(clock_gettime)}, /* where the vDSO has no clock */
    {CALL(gettimeofday)},
    {CALL(getpid)}, /* OpenSSL looks out for forks */
    {CALL(getuid)}, /* libev and OpenSSL look out for setuid */
    {CALL(geteuid)},
    {CALL(getgid)},
    {CALL(getegid)},
    {CALL(uname)},   /* libev reads the kernel's version, c-ares the host's name */
    {CALL(sysinfo)}, /* qsort reads the size of memory */
    {CALL(futex)},   /* pthread_once */
    {CALL(prlimit64), {INT_IS(0, 0), {2, SCMP_CMP_EQ, 0, 0}}}, /* reads its own limits */

    /* Being stopped and continued, aborting, and ending. */
    {CALL(restart_syscall)},
    {CALL(rt_sigaction)},
    {CALL(rt_sigprocmask)},
    {CALL(rt_sigreturn)},
    {CALL(gettid)},
    {CALL(exit_group)},
};

static const struct call_rule refused[] = {
    /* A filter cannot tell the log from a socket, so no descriptor may lose O_APPEND. */
    {CALL(fcntl), {INT_IS(1, F_SETFL), BITS_ARE(2, O_APPEND, 0)}},
    /* libev watches for jumps of the clock with this if it can, and does without. */
    {CALL(timerfd_create)},
};

/* glibc, c-ares and OpenSSL look for their settings, and do without. */
static const struct call_rule by_path[] = {
    {CALL(openat)},
    {CALL(newfstatat), {BITS_ARE(3, AT_EMPTY_PATH, 0)}},
    {CALL(access)},
    {CALL(faccessat)},
};

#if CONFINE_INSTRUMENTED
static const struct call_rule for_instruments[] = {
    /* LeakSanitizer stops the process from a task of its own, and reads /proc. */
    {CALL(clone), {BITS_ARE(0, CLONE_UNTRACED, CLONE_UNTRACED)}},
    {CALL(ptrace)},
    {CALL(prctl)},
    {CALL(wait4)},
    {CALL(exit)},
    {CALL(getppid)},
    {CALL(sched_yield)},
    {CALL(sigaltstack)},
    {CALL(getdents)},
    {CALL(getdents64)},
    {CALL(open)},
    {CALL(readlink)},
    {CALL(readlinkat)},
    {CALL(stat)},
    {CALL(lseek)},
    {CALL(pipe)},
    {CALL(ioctl), {INT_IS(1, TCGETS)}},
    /* gcov merges its counts into files. */
    {CALL(fcntl), {INT_IS(1, F_SETLKW)}},
    {CALL(mkdir)},
    {CALL(mkdirat)},
};
#endif

bool confine_calls(struct error *error)
{
    const struct call_rule own_abort = {CALL(tgkill),
                                        {INT_IS(0, (scmp_datum_t)getpid()), INT_IS(2, SIGABRT)}};
    const struct call_group groups[] = {
        {SCMP_ACT_ALLOW, needed, ARRAY_LENGTH(needed)},
        {SCMP_ACT_ALLOW, &own_abort, 1},
        {SCMP_ACT_ERRNO(EPERM), refused, ARRAY_LENGTH(refused)},
        {CONFINE_INSTRUMENTED ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EACCES), by_path,
         ARRAY_LENGTH(by_path)},
#if CONFINE_INSTRUMENTED
        {SCMP_ACT_ALLOW, for_instruments, ARRAY_LENGTH(for_instruments)},
#endif
    };
    const struct call_filter filter = {
        .otherwise = SCMP_ACT_KILL_PROCESS, .groups = groups, .group_count = ARRAY_LENGTH(groups)};
    return call_filter_load(&filter, error);
}
