#include "netns-setup/gateway/ns_call.h"

#include "base/file.h"
#include "netns-setup/diagnose.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_SIZE ((size_t)96 * 1024)
#define JOB_DESCRIPTORS_MAX 16

struct ns_child {
    bool (*enter)(struct ns_child *child);
    int namespace;
    bool map_ids;
    ns_job *job;
    void *context;
    char *const *command; /* NULL, or what to execute after the job */
    struct error *error;
    bool is_thread;
    bool needs_process; /* the thread found that it would have to change its user namespace */
    bool succeeded;
};

static bool write_setting(const char *path, const char *value)
{
    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_fd(fd, text_of(value));
}

static bool enter_existing(struct ns_child *child)
{
    if (setns(child->namespace, CLONE_NEWNET) == 0)
        return true;
    if ((child->needs_process = child->is_thread && errno == EPERM))
        return false;
    if (errno != EPERM)
        return error_system(child->error, "cannot enter the sandbox's network namespace");
    /* The owner's user namespace may hold hostile code with the right to trace its members. */
    CLEANUP(fd_close) int owner = ioctl(child->namespace, NS_GET_USERNS);
    if (owner >= 0 && prctl(PR_SET_DUMPABLE, 0) == 0 && setns(owner, CLONE_NEWUSER) == 0 &&
        setns(child->namespace, CLONE_NEWNET) == 0)
        return true;
    bool is_short = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    errno = is_short ? errno : EPERM;
    error_system(child->error, "cannot enter the sandbox's network namespace");
    if (!is_short && !diagnose_apparmor(child->error))
        error_remedy(child->error, "run Postern as root, or as the user who made the namespace");
    return false;
}

static bool map_own_id(const char *path, unsigned id)
{
    char line[32];
    (void)snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

static bool map_own_ids(uid_t uid, gid_t gid)
{
    /* The map files of a process that cannot be dumped belong to root. */
    return prctl(PR_SET_DUMPABLE, 1) == 0 && write_setting("/proc/self/setgroups", "deny") &&
           map_own_id("/proc/self/uid_map", uid) && map_own_id("/proc/self/gid_map", gid);
}

static bool enter_new(struct ns_child *child)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWNET) == 0)
        return true;
    if ((child->needs_process = child->is_thread && errno == EPERM))
        return false;
    if (errno == EPERM && unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
        (!child->map_ids || map_own_ids(uid, gid)))
        return true;
    error_system(child->error, "cannot make a network namespace");
    return diagnose_namespaces(child->error);
}

/* Returns only on failure. */
static bool execute(struct ns_child *child)
{
    /* No handler may run here, because the memory is still the caller's. */
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(child->command[0], child->command, (char *[]){NULL});
    return error_system(child->error, "cannot start `%s`", child->command[0]);
}

static int ns_child_main(void *argument)
{
    struct ns_child *child = argument;
    child->succeeded =
        (!child->enter || child->enter(child)) && child->job(child->context, child->error);
    if (child->succeeded && child->command)
        child->succeeded = execute(child);
    return 0;
}

/* Growing a descriptor table while it is shared waits for an RCU grace period: grow it first. */
static void make_room_for_descriptors(void)
{
    CLEANUP(fd_close) int lowest = eventfd(0, EFD_CLOEXEC);
    int beyond = fcntl(lowest, F_DUPFD_CLOEXEC, lowest + JOB_DESCRIPTORS_MAX);
    fd_close(&beyond);
}

static bool ns_child_run(struct ns_child *child)
{
    CLEANUP(pointer_free) char *stack = malloc(STACK_SIZE);
    if (!stack)
        return error_memory(child->error);
    make_room_for_descriptors();
    error_set(child->error, "the process that sets up namespaces was killed");

    int dumpable = prctl(PR_GET_DUMPABLE); /* a property of the shared memory */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int flags = CLONE_VM | CLONE_VFORK | (child->command ? SIGCHLD : CLONE_FILES) |
                (child->is_thread ? CLONE_THREAD | CLONE_SIGHAND : 0);
    pid_t pid = clone(ns_child_main, stack + STACK_SIZE, flags, child);
    if (pid < 0)
        error_system(child->error, "cannot start a process to set up namespaces");
    else if (!child->command && !child->is_thread)
        (void)waitpid(pid, NULL, __WALL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    (void)prctl(PR_SET_DUMPABLE, dumpable == 1);
    return child->succeeded;
}

/* Threads take turns, or one could make the memory dumpable while another's child is inside. */
static bool ns_child_run_alone(struct ns_child *child)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    /* At a process's exit the kernel walks its mappings, and each sandbox adds some. */
    child->is_thread = child->enter && geteuid() == 0;
    bool succeeded = ns_child_run(child);
    child->is_thread = false;
    if (child->needs_process)
        succeeded = ns_child_run(child);
    pthread_mutex_unlock(&turn);
    return succeeded;
}

bool ns_call(int namespace, ns_job *job, void *context, struct error *error)
{
    return ns_child_run_alone(&(struct ns_child){.enter = enter_existing,
                                                 .namespace = namespace,
                                                 .job = job,
                                                 .context = context,
                                                 .error = error});
}

bool ns_call_new(bool map_ids, ns_job *job, void *context, struct error *error)
{
    return ns_child_run_alone(&(struct ns_child){
        .enter = enter_new, .map_ids = map_ids, .job = job, .context = context, .error = error});
}

static bool run_grandchild(void *child, struct error *error UNUSED)
{
    return ns_child_run(child);
}

bool ns_call_and_exec(ns_job *job, void *context, char *const *command, struct error *error)
{
    struct ns_child grandchild = {
        .job = job, .context = context, .command = command, .error = error};
    return ns_child_run_alone(
        &(struct ns_child){.job = run_grandchild, .context = &grandchild, .error = error});
}
