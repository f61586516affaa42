/*
 * The steps of init:
 *   1. Wait for the id maps, then set up the mount namespace.
 *   2. Wipe the supervisor's arguments and environment from memory.
 *   3. Fork the command's process, which restricts itself and waits.
 *   4. At INIT_MSG_START, mount the exec spec's files and let that process execute the command.
 *   5. Forward signals, renew masks, refuse mount calls and report the command's state.
 *   6. When the command ends, kill and reap every other process.
 *
 * Init parses no data from the workload. It is not dumpable, holds capabilities that the workload
 * lacks, and is outside the workload's Landlock domain. Each of these keeps the workload from
 * tracing it.
 */
#include "netns-setup/workload/init.h"

#include "base/file.h"
#include "base/random.h"
#include "netns-setup/caps.h"
#include "netns-setup/diagnose.h"
#include "netns-setup/workload/drop_privs.h"
#include "netns-setup/workload/exec_spec.h"
#include "netns-setup/workload/mount_ns.h"
#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/protected_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Fields of /proc/self/stat, numbered as in proc(5). */
#define FIELD_NAME 2
#define FIELD_ARGUMENTS_START 48
#define EXIT_SIGNALLED 128
/*
 * How soon to retry a mask whose file the host has removed; the wait doubles. When the host renames
 * a masked file, the mask moves with it and no event is raised, so init also checks every
 * RENEW_LAST_MS.
 */
#define RENEW_FIRST_MS 10
#define RENEW_LAST_MS 1000
/* Pids stay below 32,768, which is the lowest usual pid_max. */
#define PID_FIRST 300
#define PID_SPREAD 30000
/* To renew masks, and to signal a command of any uid. */
#define INIT_CAPABILITIES \
    (CAPABILITY(CAP_SYS_ADMIN) | CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_KILL))

#ifdef POSTERN_COVERAGE
void __gcov_dump(void);
#endif

void init_msg_send(int fd, const struct init_msg *message)
{
    (void)send(fd, message, sizeof *message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int init_msg_receive(int fd, struct init_msg *message, bool wait)
{
    ssize_t got;
    /*
     * If the peer closed with messages unread, recv fails once with ECONNRESET before it returns
     * the messages that the peer had sent.
     */
    do
        got = recv(fd, message, sizeof *message, wait ? 0 : MSG_DONTWAIT);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    if (got < 0 && errno == EAGAIN)
        return -1;
    return got == (ssize_t)sizeof *message;
}

/* Exits without running the supervisor's exit handlers. */
static _Noreturn void exit_child(int status)
{
#ifdef POSTERN_COVERAGE
    __gcov_dump();
#endif
    _exit(status);
}

static _Noreturn void report_and_exit(int fd, int status, const struct error *error)
{
    init_msg_send(fd, &(struct init_msg){INIT_MSG_FAILED, status, .error = *error});
    exit_child(status);
}

enum {
    ARGUMENTS_START,
    ARGUMENTS_END,
    ENVIRONMENT_START,
    ENVIRONMENT_END,
    BOUND_COUNT
};

static bool bounds_parse(struct text status, uint64_t bounds[BOUND_COUNT])
{
    while (text_has(status, ')'))
        (void)text_split(&status, ')');
    for (int field = FIELD_NAME; field < FIELD_ARGUMENTS_START; field++)
        (void)text_split(&status, ' ');
    for (size_t i = 0; i < BOUND_COUNT; i++)
        if (!text_to_number(text_split(&status, ' '), UINTPTR_MAX, &bounds[i]) || !bounds[i])
            return false;
    return true;
}

/* Overwrites what /proc shows as our arguments and environment. Do not use either afterwards. */
static bool wipe_argv_and_environ(const char *name, struct error *error)
{
    CLEANUP(buffer_free) struct buffer status = BUFFER(4096);
    uint64_t bounds[BOUND_COUNT];
    if (!file_read("/proc/self/stat", &status, error))
        return false;
    if (!bounds_parse(buffer_text(&status), bounds))
        return error_set(error, "cannot understand /proc/self/stat");
    char *arguments = (char *)(uintptr_t)bounds[ARGUMENTS_START];
    size_t size = bounds[ARGUMENTS_END] - bounds[ARGUMENTS_START];
    clearenv();
    explicit_bzero((char *)(uintptr_t)bounds[ENVIRONMENT_START],
                   bounds[ENVIRONMENT_END] - bounds[ENVIRONMENT_START]);
    explicit_bzero(arguments, size);
    (void)snprintf(arguments, size, "%s", name);
    return prctl(PR_SET_NAME, name, 0, 0, 0) == 0 || error_system(error, "cannot rename init");
}

struct init {
    const struct init_inputs *inputs;
    struct mount_ns ns;
    pid_t command;
    int release;        /* writing a byte here lets the command execute */
    unsigned continues; /* SIGCONTs passed on so far */
    int stopped_by;     /* the signal, while the command is stopped */
    int renew_ms;
    int mount_listener; /* see drop_privs */
    bool mount_reported;
};

/* Sends one byte, and `fd` unless it is negative. */
static void descriptor_send(int socket, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = fd < 0 ? 0 : sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    (void)sendmsg(socket, &message, MSG_NOSIGNAL);
}

static int descriptor_receive(int socket)
{
    int fd = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) == 1 && CMSG_FIRSTHDR(&message))
        memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
    return fd;
}

/* Runs in the command's process. Returns an exit status unless it executes the command. */
static int command_main(const struct init *init, int init_socket, struct error *error)
{
    const struct init_inputs *inputs = init->inputs;
    const struct rlimit *limit = inputs->spec->descriptor_limit;
    int listener;
    if (!drop_privs(inputs->user, inputs->spec, &init->ns.passed.paths, &listener, error))
        return WORKLOAD_SETUP_FAILED;
    descriptor_send(init_socket, listener);
    fd_close(&listener);
    if (limit && setrlimit(RLIMIT_NOFILE, limit) != 0) {
        error_system(error, "cannot restore the limit on descriptors");
        return WORKLOAD_SETUP_FAILED;
    }
    if (read(init_socket, &(char){0}, 1) != 1)
        exit_child(WORKLOAD_SETUP_FAILED);
    protected_paths_warn_of_policies(inputs->spec->policies);
    struct text launch;
    return exec_spec_read(inputs->launch, &launch, error) ? exec_spec_execute(launch, error)
                                                          : WORKLOAD_SETUP_FAILED;
}

static bool command_fork(struct init *init, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        (init->command = fork()) < 0)
        return error_system(error, "cannot start the command's process");
    if (init->command == 0) {
        int status = command_main(init, ends[0], error);
        if (status != EXIT_SUCCESS)
            report_and_exit(init->inputs->supervisor, status, error);
        exit_child(status);
    }
    close(ends[0]);
    init->release = ends[1];
    /* Forward the signals that the process group received before the fork. */
    sigset_t pending;
    sigpending(&pending);
    for (int number = 1; number < SIGRTMIN; number++)
        if (number != SIGCHLD && sigismember(&pending, number))
            kill(init->command, number);
    return true;
}

/* If the supervisor has already died, init finds its socket closed and exits. */
static bool protect_self(struct error *error)
{
    return (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 &&
            prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR) ||
           error_system(error, "cannot set up the sandbox's init");
}

/*
 * Every run would otherwise count from 3, and files in /tmp that are named by a pid would collide.
 * Best effort: the setting may be missing or read-only.
 */
static void randomize_pids(int last_pid_setting)
{
    uint16_t random;
    random_bytes(&random, sizeof random);
    (void)dprintf(last_pid_setting, "%d", PID_FIRST + random % PID_SPREAD);
}

/* A mount with a file open for writing cannot be made read-only, as a view makes every mount. */
static int open_last_pid(bool has_view)
{
    const char *path = "/proc/sys/kernel/ns_last_pid";
    CLEANUP(fd_close) int copy = has_view ? mount_clone(AT_FDCWD, path) : -1;
    return open(has_view ? descriptor_path(copy).text : path, O_WRONLY | O_CLOEXEC);
}

static bool set_up(struct init *init, struct error *error)
{
    const struct init_inputs *inputs = init->inputs;
    CLEANUP(fd_close) int last_pid = open_last_pid(inputs->spec->view != NULL);
    if (!protect_self(error))
        return false;
    if (!mount_make_private(error))
        return diagnose_namespaces(error);
    mode_t mask = umask(0);
    if (!mount_ns_build(&init->ns, inputs->spec, inputs->user, inputs->socket_listing, error))
        return error->number == ENOSYS && error_remedy(error, "Postern needs Linux 5.12 or later");
    close(inputs->socket_listing);
    umask(mask);
    /* user_make_dir has reset what protect_self set. */
    if (!protect_self(error) || !wipe_argv_and_environ("init", error) || !command_fork(init, error))
        return false;
    randomize_pids(last_pid);
    return true;
}

static bool start(struct init *init, struct error *error)
{
    struct text launch;
    umask(0);
    if (!exec_spec_read(init->inputs->launch, &launch, error) ||
        !mount_ns_add_files(&init->ns, launch, error) || !privilege_bound(0, error) ||
        !privilege_drop(INIT_CAPABILITIES, error))
        return false;
    init->mount_listener = descriptor_receive(init->release);
    /* If the command's process has exited, it has already reported the reason. */
    return write(init->release, "", 1) == 1 || errno == EPIPE ||
           error_system(error, "cannot release the command");
}

static void report_state(const struct init *init)
{
    const struct init_msg message = {init->stopped_by ? INIT_MSG_STOPPED : INIT_MSG_CONTINUED,
                                     init->stopped_by, .continues = init->continues};
    init_msg_send(init->inputs->supervisor, &message);
}

/*
 * Init shares the supervisor's process group and blocks every signal. A signal that is pending in
 * init was therefore sent to the whole group, and the command received it too, unless the command
 * has left the group.
 */
static bool take_group_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return sigtimedwait(&set, NULL, &(struct timespec){0}) == number;
}

/*
 * The shell sees the supervisor as the job, so a SIGCONT to the supervisor continues the whole job.
 */
static void pass_continue(struct init *init, pid_t group, bool to_group)
{
    init->continues++;
    /* A newer Ctrl-Z cancels this SIGCONT. */
    if (!take_group_signal(SIGTSTP) && (group > 0 || !to_group))
        kill(group > 0 ? -group : -1, SIGCONT);
    else if (init->stopped_by)
        report_state(init);
}

static void pass_signal(struct init *init, const struct init_msg *message)
{
    int number = message->number;
    bool to_group = take_group_signal(number) || message->from_terminal;
    pid_t group = getpgid(init->command); /* 0 if it is still in the caller's group */
    if (number == SIGCONT)
        pass_continue(init, group, to_group && !init->stopped_by);
    else if (group > 0 || !to_group)
        kill(group > 0 && to_group ? -group : init->command, number);
}

static _Noreturn void finish(const struct init *init, int status)
{
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
    int code = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    init_msg_send(init->inputs->supervisor,
                  &(struct init_msg){.kind = INIT_MSG_ENDED, .number = code});
    exit_child(code);
}

static void reap(struct init *init, int children)
{
    struct signalfd_siginfo event;
    while (read(children, &event, sizeof event) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED | __WALL)) > 0;) {
        if (pid != init->command)
            continue;
        if (WIFEXITED(status) || WIFSIGNALED(status))
            finish(init, status);
        init->stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        report_state(init);
    }
}

static bool handle_message(struct init *init, struct error *error)
{
    struct init_msg message;
    if (init_msg_receive(init->inputs->supervisor, &message, true) <= 0)
        exit_child(WORKLOAD_SETUP_FAILED);
    if (message.kind == INIT_MSG_START)
        return start(init, error);
    pass_signal(init, &message);
    return true;
}

static void renew(struct init *init, bool mounts_changed)
{
    int next = mounts_changed ? RENEW_FIRST_MS : init->renew_ms * 2;
    bool complete = mask_renew(&init->ns.masks);
    init->renew_ms = complete ? RENEW_LAST_MS : (int)size_min(next, RENEW_LAST_MS);
}

static void refuse_mount(struct init *init, short events)
{
    if (!(events & POLLIN)) {
        fd_close(&init->mount_listener); /* no process has the filter any more */
    } else if (drop_privs_refuse_mount(init->mount_listener) && !init->mount_reported) {
        init->mount_reported = true;
        init_msg_send(init->inputs->supervisor, &(struct init_msg){.kind = INIT_MSG_MOUNT_REFUSED});
    }
}

/* Returns only on failure. */
static bool init_loop(struct init *init, struct error *error)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    enum {
        SUPERVISOR,
        CHILDREN,
        MOUNTS,
        LISTENER,
        COUNT
    };
    struct pollfd watched[COUNT] = {
        [SUPERVISOR] = {.fd = init->inputs->supervisor, .events = POLLIN},
        [CHILDREN] = {.fd = signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC), .events = POLLIN},
        [MOUNTS] = {.fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), .events = POLLPRI},
    };
    if (watched[CHILDREN].fd < 0 || watched[MOUNTS].fd < 0)
        return error_system(error, "cannot watch the sandbox");
    for (;;) {
        watched[LISTENER] = (struct pollfd){.fd = init->mount_listener, .events = POLLIN};
        int ready = poll(watched, COUNT, init->renew_ms);
        if (ready < 0 && errno != EINTR)
            return error_system(error, "cannot watch the sandbox");
        /*
         * Do this on every wake-up, or a workload could prevent the timeout by keeping init busy.
         */
        renew(init, watched[MOUNTS].revents != 0);
        if (watched[LISTENER].revents)
            refuse_mount(init, watched[LISTENER].revents);
        if (watched[CHILDREN].revents)
            reap(init, watched[CHILDREN].fd);
        if (watched[SUPERVISOR].revents && !handle_message(init, error))
            return false;
    }
}

void init_main(const struct init_inputs *inputs)
{
    struct init init = {.inputs = inputs, .renew_ms = RENEW_LAST_MS, .mount_listener = -1};
    const int kept[] = {inputs->supervisor, inputs->launch, inputs->socket_listing};
    struct error error;
    struct init_msg mapped;
    if (!descriptors_keep_only(kept, ARRAY_LENGTH(kept), &error))
        report_and_exit(inputs->supervisor, WORKLOAD_SETUP_FAILED, &error);
    if (init_msg_receive(inputs->supervisor, &mapped, true) <= 0)
        exit_child(WORKLOAD_SETUP_FAILED);
    if (set_up(&init, &error))
        (void)init_loop(&init, &error);
    report_and_exit(inputs->supervisor, WORKLOAD_SETUP_FAILED, &error);
}
