#include "netns-setup/confine.h"

#include "netns-setup/caps.h"
#include "netns-setup/confine_landlock.h"
#include "netns-setup/diagnose.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define NOBODY 65534

#define MAP_KIND (MAP_TYPE | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_HUGETLB)

/*
 * What every confined process may call. Absent on purpose: anything that makes a socket, starts a
 * program or a thread, signals or traces a process, enters a namespace, or makes memory executable.
 */
static const struct call_rule common_calls[] = {
    {CALL(read)},
    {CALL(write)},
    {CALL(pread64)},
    {CALL(close)},
    {CALL(fstat)},
    {CALL(newfstatat), {BITS_ARE(3, AT_EMPTY_PATH, AT_EMPTY_PATH)}}, /* glibc's fstat */
    {CALL(fcntl), {INT_IS(1, F_GET_SEALS)}},                         /* a policy's image */

    /* The event loop. */
    {CALL(epoll_create1)},
    {CALL(epoll_wait)},
    {CALL(epoll_pwait)},
    {CALL(eventfd2)},
    {CALL(poll)},
    {CALL(ppoll)},
    {CALL(fcntl), {INT_IS(1, F_SETFD)}}, /* libev marks its descriptors close-on-exec */

    /* Memory: from malloc, where RLIMIT_DATA counts it, or a file that the process was given. */
    {CALL(brk)},
    {CALL(mmap),
     {INT_IS(2, PROT_READ | PROT_WRITE), BITS_ARE(3, MAP_KIND, MAP_PRIVATE | MAP_ANONYMOUS)}},
    {CALL(mmap), {BITS_ARE(2, PROT_EXEC, 0), BITS_ARE(3, MAP_KIND & ~MAP_TYPE, 0)}},
    {CALL(mremap)},
    {CALL(munmap)},
    {CALL(madvise)},

    /* What the libraries ask about the process and the machine. */
    {CALL(getrandom)},
    {CALL(clock_gettime)}, /* where the vDSO has no clock */
    {CALL(gettimeofday)},
    {CALL(getpid)}, /* OpenSSL checks for forks */
    {CALL(getuid)}, /* libev and OpenSSL check for setuid */
    {CALL(geteuid)},
    {CALL(getgid)},
    {CALL(getegid)},
    {CALL(uname)},   /* libev reads the kernel's version, and c-ares the host's name */
    {CALL(sysinfo)}, /* qsort reads the size of memory */
    {CALL(futex)},   /* pthread_once */
    {CALL(prlimit64), {INT_IS(0, 0)}}, /* its own limits; with no capability it cannot raise one */

    /* Being stopped and continued, aborting, and exiting. */
    {CALL(restart_syscall)},
    {CALL(rt_sigaction)},
    {CALL(rt_sigprocmask)},
    {CALL(rt_sigreturn)},
    {CALL(gettid)},
    {CALL(exit_group)},
};

/* These fail instead of killing: glibc, c-ares and OpenSSL look for settings, and do without. */
static const struct call_rule path_calls[] = {
    {CALL(openat)},
    {CALL(newfstatat), {BITS_ARE(3, AT_EMPTY_PATH, 0)}},
    {CALL(access)},
    {CALL(faccessat)},
};

static const struct call_rule instrumentation_calls[] = {
    /* AddressSanitizer has its own allocator. LeakSanitizer traces the process, and reads /proc. */
    {CALL(mmap), {BITS_ARE(2, PROT_EXEC, 0)}},
    {CALL(mprotect), {BITS_ARE(2, PROT_EXEC, 0)}},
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
    {CALL(pipe2)},
    {CALL(ioctl), {INT_IS(1, TCGETS)}},
    /* gcov merges its counts into files. */
    {CALL(fcntl), {INT_IS(1, F_SETLKW)}},
    {CALL(fcntl), {INT_IS(1, F_GETFL)}},
    {CALL(mkdir)},
    {CALL(mkdirat)},
};

/* The terminal's signals then miss the process. Of the caller's files only stderr stays open. */
static bool leave_caller(const struct confinement *confinement, struct error *error)
{
    sigset_t none;
    sigemptyset(&none);
    if (setsid() < 0 && getsid(0) != getpid())
        return error_system(error, "cannot start a session");
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR ||
        sigprocmask(SIG_SETMASK, &none, NULL) != 0)
        return error_system(error, "cannot reset signals");
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return error_system(error, "cannot open /dev/null");
    return descriptors_keep_only(confinement->kept_fds, confinement->kept_count, error);
}

/*
 * The uid that made a user namespace has every capability in it, but only from the parent
 * namespace. Where user namespaces are forbidden (EPERM), this uid has no gateway to enter.
 */
static bool enter_own_namespace(struct error *error)
{
    if (unshare(CLONE_NEWUSER) == 0 || (errno == EPERM && geteuid() != 0))
        return true;
    error_system(error, "cannot make a user namespace");
    return diagnose_namespaces(error);
}

/* Leaves the identity that owns the gateways. */
static bool leave_owner(struct error *error)
{
    if (geteuid() != 0)
        return enter_own_namespace(error);
    if (!privilege_bound(0, error))
        return false;
    if (setresgid(NOBODY, NOBODY, NOBODY) == 0 && setgroups(0, NULL) == 0 &&
        setresuid(NOBODY, NOBODY, NOBODY) == 0)
        return true;
    /* Root of a user namespace that lacks this id has no privilege outside that namespace. */
    if (errno == EINVAL)
        return enter_own_namespace(error);
    error_system(error, "cannot change to uid %d", NOBODY);
    return error_remedy(error, "as root, Postern needs CAP_SETUID and CAP_SETGID");
}

/* After the change of identity, which would undo it. */
static bool hide_memory(struct error *error)
{
    const struct rlimit nothing = {0, 0};
    return (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && setrlimit(RLIMIT_CORE, &nothing) == 0) ||
           error_system(error, "cannot forbid tracing and core dumps");
}

static bool leave_files(struct error *error)
{
    uint64_t rights = landlock_all_rights();
#ifdef POSTERN_COVERAGE
    rights = 0;
#else
    if (CONFINE_INSTRUMENTED)
        rights &= ~LANDLOCK_RIGHT_READ;
#endif
    if (chdir("/") != 0)
        return error_system(error, "cannot leave the working folder");
    return landlock_confine(rights, NULL, 0, error);
}

/* After the change of identity, which would undo it. */
static bool die_with_parent(pid_t parent, struct error *error)
{
    return (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent) ||
           error_set(error, "its parent has exited");
}

static bool limit_calls(const struct confinement *confinement, struct error *error)
{
    const struct call_rule own_abort = {CALL(tgkill),
                                        {INT_IS(0, (scmp_datum_t)getpid()), INT_IS(2, SIGABRT)}};
    const struct call_group groups[] = {
        {SCMP_ACT_ALLOW, instrumentation_calls,
         CONFINE_INSTRUMENTED ? ARRAY_LENGTH(instrumentation_calls) : 0},
        {SCMP_ACT_ALLOW, common_calls, ARRAY_LENGTH(common_calls)},
        {SCMP_ACT_ALLOW, &own_abort, 1},
        {CONFINE_INSTRUMENTED ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EACCES), path_calls,
         ARRAY_LENGTH(path_calls)},
        {SCMP_ACT_ALLOW, confinement->calls, confinement->call_count},
    };
    const struct call_filter filter = {
        .otherwise = SCMP_ACT_KILL_PROCESS, .groups = groups, .group_count = ARRAY_LENGTH(groups)};
    return call_filter_load(&filter, error);
}

bool confine_lower_limit(int resource, rlim_t most, struct error *error)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = size_min(most, limit.rlim_max);
        if (setrlimit(resource, &limit) == 0)
            return true;
    }
    return error_system(error, "cannot lower a resource limit");
}

bool confine_process(const struct confinement *confinement, struct error *error)
{
    pid_t parent = getppid();
    return (leave_caller(confinement, error) && leave_owner(error) && privilege_bound(0, error) &&
            privilege_drop(0, error) && hide_memory(error) &&
            (confinement->outlives_parent || die_with_parent(parent, error)) &&
            leave_files(error) && limit_calls(confinement, error)) ||
           error_prefix(error, "cannot confine a process");
}
