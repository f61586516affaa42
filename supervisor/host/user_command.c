#include "supervisor/host/user_command.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "supervisor/json_util.h"
#include "supervisor/path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* Variables that name a place, or a list of places, from which programs load code. */
static const char *const code_variables[] = {
    "PATH",       "LD_LIBRARY_PATH", "LD_PRELOAD",     "BASH_ENV",  "PYTHONPATH",
    "PYTHONHOME", "PYTHONUSERBASE",  "NODE_PATH",      "PERL5LIB",  "RUBYLIB",
    "GEM_HOME",   "GEM_PATH",        "BUNDLE_GEMFILE", "CLASSPATH",
};

static void add_working_dir(struct path_list *dirs)
{
    CLEANUP(pointer_free) char *working = getcwd(NULL, 0);
    const char *home = getenv("HOME");
    struct path real;
    if (home && realpath(home, real.text))
        home = real.text;
    if (working && working[1] && !(home && path_within(home, working)))
        path_list_add(dirs, "%s", working);
}

static void filter_variable(json_t **variables, const char *name, const struct path_list *dirs)
{
    CLEANUP(buffer_free) struct buffer kept = BUFFER(UINT32_MAX);
    bool is_path = strcmp(name, "PATH") == 0, changed = is_path;
    for (struct text rest = text_of(getenv(name)); rest.length;) {
        CLEANUP(pointer_free) char *entry = text_copy(text_split(&rest, ':'));
        if (entry && (entry[0] == '/' ? !path_passes_through(entry, dirs) : !is_path))
            buffer_format(&kept, "%s%s", buffer_length(&kept) ? ":" : "", entry);
        else
            changed = true;
    }
    if (changed)
        json_put(variables, name,
                 buffer_length(&kept) ? json_lenient_string(buffer_text(&kept)) : json_null());
}

json_t *user_command_variables(const struct path_list *writable)
{
    CLEANUP(path_list_free) struct path_list dirs = {.failed = writable->failed};
    for (size_t i = 0; i < writable->count; i++)
        path_list_add(&dirs, "%s", writable->items[i]);
    add_working_dir(&dirs);
    json_t *variables = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(code_variables); i++)
        filter_variable(&variables, code_variables[i], &dirs);
    return variables;
}

static bool is_user_variable(struct text name)
{
    return text_equal(name, TEXT("HOME")) || text_equal(name, TEXT("USER")) ||
           text_equal(name, TEXT("LOGNAME"));
}

static void add_variable(struct path_list *variables, const char *name, const char *value)
{
    if (value)
        path_list_add(variables, "%s=%s", name, value);
}

/* This process's environment, with the command's changes. */
static void add_environment(struct path_list *variables, const struct user_command *command)
{
    const struct workload_user *user = command->user;
    for (char **variable = environ; variable && *variable; variable++) {
        struct text rest = text_of(*variable), name = text_split(&rest, '=');
        if (!json_object_getn(command->variables, name.data, name.length) &&
            !(user->other_user && is_user_variable(name)))
            path_list_add(variables, "%s", *variable);
    }
    const char *name;
    json_t *value;
    json_object_foreach (command->variables, name, value)
        add_variable(variables, name, json_string_value(value));
    if (user->other_user) {
        add_variable(variables, "HOME", user->home);
        add_variable(variables, "USER", user->name);
        add_variable(variables, "LOGNAME", user->name);
    }
}

static bool reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0 && signal(SIGPIPE, SIG_DFL) != SIG_ERR &&
           signal(SIGXFSZ, SIG_DFL) != SIG_ERR;
}

/* Must not allocate, since another thread may have held the allocator's lock at the fork. */
static _Noreturn void execute(const struct user_command *command, int input, int output)
{
    const struct workload_user *user = command->user;
    struct error error;
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    /* A command that may prompt stays in the terminal's foreground. */
    bool ready = ((command->attended && isatty(STDERR_FILENO)) || setsid() >= 0) &&
                 dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
                 (command->attended || dup2(null, STDERR_FILENO) >= 0) &&
                 close_range(STDERR_FILENO + 1, ~0U, 0) == 0 && chdir("/") == 0 &&
                 (!user->changes || user_assume(user, &error)) &&
                 prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && reset_signals();
    if (ready)
        execvp(command->argv[0], (char *const *)command->argv);
    _exit(ready && errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

bool user_command_start(const struct user_command *command, struct user_process *process,
                        struct error *error)
{
    CLEANUP(path_list_free) struct path_list variables = {0};
    add_environment(&variables, command);
    char **environment = path_list_terminate(&variables);
    if (!environment)
        return error_memory(error);
    int ends[2];
    CLEANUP(fd_close) int input = blob_make(command->input, error);
    if (input < 0)
        return false;
    if (lseek(input, 0, SEEK_SET) != 0 || pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, "cannot make a pipe for the command");
    CLEANUP(fd_close) int reading = ends[0];
    CLEANUP(fd_close) int writing = ends[1];
    (void)signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no status */
    pid_t pid = fork();
    if (pid == 0) {
        environ = environment;
        execute(command, input, writing);
    }
    if (pid < 0)
        return error_system(error, "cannot start the command");
    *process = (struct user_process){pid, (int)syscall(SYS_pidfd_open, pid, 0), fd_take(&reading)};
    if (process->exited >= 0)
        return true;
    error_system(error, "cannot wait for the command");
    user_process_kill(process);
    bool reaped UNUSED = user_process_reap(process, &(struct error){0});
    return false;
}

void user_process_kill(const struct user_process *process)
{
    if (kill(-process->pid, SIGKILL) != 0)
        kill(process->pid, SIGKILL);
}

bool user_process_reap(struct user_process *process, struct error *error)
{
    int status;
    fd_close(&process->exited);
    fd_close(&process->output);
    while (waitpid(process->pid, &status, 0) < 0)
        if (errno != EINTR)
            return error_system(error, "cannot wait for the command");
    if (WIFSIGNALED(status))
        return error_set(error, "the command was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == 0)
        return true;
    error_set(error, "the command exited with status %d", WEXITSTATUS(status));
    if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
        error_remedy(error, "it runs in /, so give a program's whole path");
    return false;
}

/* Is readable while a signal to exit is pending. `run` blocks those until its workload starts. */
static int watch_exit_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

/* Reads until the process exits. */
static bool collect(const struct user_process *process, unsigned timeout_ms, int cancel_fd,
                    struct buffer *output, struct error *error)
{
    CLEANUP(fd_close) int signals = watch_exit_signals();
    struct pollfd waits[] = {{process->output, POLLIN, 0},
                             {process->exited, POLLIN, 0},
                             {cancel_fd, POLLRDHUP, 0},
                             {signals, POLLIN, 0}};
    uint64_t deadline_ms = clock_monotonic_us() / 1000 + timeout_ms;
    for (uint64_t now; (now = clock_monotonic_us() / 1000) < deadline_ms;) {
        if (poll(waits, ARRAY_LENGTH(waits), (int)(deadline_ms - now)) <= 0)
            continue;
        if (waits[2].revents || waits[3].revents)
            return error_set(error, "the command was cancelled");
        /*
         * The process may have written and exited between poll()'s checks of the pipe and the
         * pidfd.
         */
        if (!waits[0].revents && poll(waits, 1, 0) == 0)
            return true;
        size_t room = buffer_room(output);
        char *space = buffer_reserve(output, room);
        if (!space)
            return error_memory(error);
        ssize_t got = read(process->output, space, room);
        if (got > 0)
            buffer_commit(output, (size_t)got);
        else
            waits[0].fd = -1;
        if (!buffer_room(output))
            return error_set(error, "the command printed more than the limit of %zu bytes",
                             buffer_length(output) - 1);
    }
    return error_set(error, "the command did not finish within %u seconds", timeout_ms / 1000);
}

bool user_command_run(const struct user_command *command, unsigned timeout_ms, int cancel_fd,
                      struct buffer *output, struct error *error)
{
    struct user_process process = {0};
    if (!user_command_start(command, &process, error))
        return false;
    if (collect(&process, timeout_ms, cancel_fd, output, error))
        return user_process_reap(&process, error);
    user_process_kill(&process);
    bool reaped UNUSED = user_process_reap(&process, &(struct error){0});
    return false;
}
