#include "supervisor/workers/process.h"

#include "base/text.h"
#include "ipc/channel.h"
#include "netns-setup/worker_seccomp.h"
#include "proxy/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHANNEL_FD 3
#define INHERITED_MAX 16

/* All that a worker keeps of the environment: what loads and configures its libraries. */
static bool is_inherited(const char *variable)
{
    static const char *const prefixes[] = {
        "LD_LIBRARY_PATH=", "OPENSSL_CONF=",  "OPENSSL_MODULES=", "ASAN_OPTIONS=",
        "LSAN_OPTIONS=",    "UBSAN_OPTIONS=", "GCOV_PREFIX",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
        if (text_starts(text_of(variable), text_of(prefixes[i])))
            return true;
    return false;
}

static int serve_confined(int channel)
{
    struct error error;
    prctl(PR_SET_NAME, "postern-worker");
    if (confine_worker(channel, &error))
        return worker_main(channel);
    warn_user("%s", error.message);
    return EXIT_FAILURE;
}

int worker_process_main(void)
{
    int type = 0;
    socklen_t size = sizeof type;
    if (getsockopt(CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_SEQPACKET)
        return serve_confined(CHANNEL_FD);
    warn_user("this command is Postern's own; use 'postern run' or 'postern serve'");
    return EXIT_FAILURE;
}

/* The supervisor's half of either way of starting. `pid` is negative, with errno, on failure. */
static bool process_adopt(struct worker_process *process, pid_t pid, int ends[2],
                          struct error *error)
{
    *process = (struct worker_process){.pid = pid, .pidfd = -1, .channel = ends[0]};
    fd_close(&ends[1]);
    if (pid > 0)
        process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (process->pidfd >= 0)
        return true;
    error_system(error, "cannot start a worker process");
    worker_process_reap(process, 0);
    return error_remedy(error, "check the limits on processes and open files");
}

bool worker_process_fork(struct worker_process *process, struct error *error)
{
    int ends[2];
    if (!channel_pair(ends, error))
        return false;
    pid_t pid = fork();
    if (pid != 0)
        return process_adopt(process, pid, ends, error);
    for (char **variable = environ; variable && *variable; variable++)
        if (!is_inherited(*variable))
            explicit_bzero(*variable, strlen(*variable));
    exit(serve_confined(ends[1]));
}

/* Returns an error number. /proc/self/exe is still this version after an upgrade. */
static int spawn_self(int channel, pid_t *pid)
{
    char *environment[INHERITED_MAX + 1] = {NULL};
    size_t count = 0;
    for (char **variable = environ; variable && *variable && count < INHERITED_MAX; variable++)
        if (is_inherited(*variable))
            environment[count++] = *variable;
    char *arguments[] = {"postern", WORKER_COMMAND, NULL};
    posix_spawn_file_actions_t actions;
    int number = posix_spawn_file_actions_init(&actions);
    if (number != 0)
        return number;
    number = posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL_FD);
    if (number == 0)
        number = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

bool worker_process_spawn(struct worker_process *process, struct error *error)
{
    int ends[2];
    if (!channel_pair(ends, error))
        return false;
    pid_t pid = -1;
    errno = spawn_self(ends[1], &pid);
    return process_adopt(process, errno == 0 ? pid : -1, ends, error);
}

int worker_process_reap(struct worker_process *process, int grace_ms)
{
    int status = 0;
    fd_close(&process->channel);
    if (process->pid <= 0)
        return status;
    struct pollfd ended = {.fd = process->pidfd, .events = POLLIN};
    if (poll(&ended, 1, grace_ms) != 1)
        kill(process->pid, SIGKILL);
    while (waitpid(process->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    fd_close(&process->pidfd);
    process->pid = 0;
    return status;
}
