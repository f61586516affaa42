#include "netns-setup/confine.h"

#include "netns-setup/caps.h"
#include "netns-setup/confine_landlock.h"
#include "netns-setup/diagnose.h"
#include "netns-setup/worker_seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define NOBODY 65534

/* The terminal's signals miss the worker, and of the supervisor's files only stderr stays open. */
static bool leave_caller(int channel_fd, struct error *error)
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
    return descriptors_keep_only(&channel_fd, 1, error);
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
    /* Root of a user namespace with no such id is an ordinary user in disguise. */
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

bool confine_worker(int channel_fd, struct error *error)
{
    return (leave_caller(channel_fd, error) && leave_owner(error) && privilege_bound(0, error) &&
            privilege_drop(0, error) && hide_memory(error) && leave_files(error) &&
            confine_calls(error)) ||
           error_prefix(error, "cannot confine the worker");
}
