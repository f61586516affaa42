/*
 * The child gets the log as standard input, and the policy file's text as EXISTING_FD. On success
 * it writes the new text, a NUL, the summary and a NUL to standard output.
 */
#include "supervisor/run/learn_child.h"

#include "base/file.h"
#include "base/safe_open.h"
#include "netns-setup/confine.h"
#include "rules/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXISTING_FD 3
#define VARIABLES_MAX 16

static const struct call_rule learn_calls[] = {
    {CALL(dup3), {INT_IS(1, STDIN_FILENO)}}, /* puts the log back on standard input */
    {CALL(fcntl), {INT_IS(0, STDIN_FILENO), INT_IS(1, F_DUPFD_CLOEXEC)}}, /* for zlib */
    {CALL(memfd_create)}, /* a compiled policy is a sealed memory file */
    {CALL(fcntl), {INT_IS(1, F_ADD_SEALS)}},
    {CALL(lseek)},                      /* zlib, and the progress bar */
    {CALL(ioctl), {INT_IS(1, TCGETS)}}, /* whether to draw that bar */
};

static bool learn_confined(struct learn_job *job, struct log_input *input, struct error *error)
{
    /* confine_process replaces standard input and output. */
    const int kept[] = {dup(STDIN_FILENO), dup(STDOUT_FILENO)};
    const struct confinement confinement = {.kept_fds = kept,
                                            .kept_count = ARRAY_LENGTH(kept),
                                            .calls = learn_calls,
                                            .call_count = ARRAY_LENGTH(learn_calls)};
    if (kept[0] < 0 || kept[1] < 0)
        return error_system(error, "cannot keep the log open");
    if (!confine_process(&confinement, error))
        return false;
    if (dup3(kept[0], STDIN_FILENO, 0) < 0)
        return error_system(error, "cannot keep the log open");
    if (!learn_job_run(job, input, error))
        return false;
    return (file_write_fd(kept[1], buffer_text(&job->policy)) &&
            file_write_fd(kept[1], TEXT("\0")) &&
            file_write_fd(kept[1], buffer_text(&job->summary)) &&
            file_write_fd(kept[1], TEXT("\0"))) ||
           error_system(error, "cannot return the policy");
}

int learn_child_main(const char *policy_path, const char *log_path, const char *id, bool quiet)
{
    struct error error;
    CLEANUP(buffer_free) struct buffer existing = BUFFER(POLICY_TEXT_MAX);
    if (!blob_read(EXISTING_FD, &existing, &error)) {
        warn_user("this command is Postern's own; use 'postern run --learn' or 'postern learn'");
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "postern-learn");
    CLEANUP(learn_job_free)
    struct learn_job job = {.existing = buffer_text(&existing), .path = policy_path};
    struct log_input input = {.paths = (const char *[]){"-"},
                              .ids = &id,
                              .path_count = 1,
                              .stdin_name = log_path,
                              .progress = !quiet};
    if (learn_confined(&job, &input, &error))
        return EXIT_SUCCESS;
    warn_user("%s", error.message);
    return EXIT_FAILURE;
}

/* The environment may hold secrets, so the child gets little of it. HOME is for "file:~/" in a
 * policy. */
static void choose_variables(char *variables[VARIABLES_MAX + 1])
{
    static const char *const prefixes[] = {"HOME=",         "LD_LIBRARY_PATH=", "ASAN_OPTIONS=",
                                           "LSAN_OPTIONS=", "UBSAN_OPTIONS=",   "GCOV_PREFIX"};
    size_t count = 0;
    for (char **variable = environ; variable && *variable; variable++)
        for (size_t i = 0; i < ARRAY_LENGTH(prefixes) && count < VARIABLES_MAX; i++)
            if (text_starts(text_of(*variable), text_of(prefixes[i])))
                variables[count++] = *variable;
    variables[count] = NULL;
}

/* Returns an error number. */
static int spawn_child(const char *const *argv, int log, int output, int existing, pid_t *pid)
{
    char *variables[VARIABLES_MAX + 1];
    choose_variables(variables);
    posix_spawn_file_actions_t actions;
    int number = posix_spawn_file_actions_init(&actions);
    if (number != 0)
        return number;
    const int moves[][2] = {{log, STDIN_FILENO}, {output, STDOUT_FILENO}, {existing, EXISTING_FD}};
    for (size_t i = 0; number == 0 && i < ARRAY_LENGTH(moves); i++)
        number = posix_spawn_file_actions_adddup2(&actions, moves[i][0], moves[i][1]);
    if (number == 0)
        number = posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char *const *)argv, variables);
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

static bool read_reply(int fd, struct learn_job *job, struct error *error)
{
    CLEANUP(buffer_free) struct buffer reply = BUFFER(POLICY_TEXT_MAX + LEARN_SUMMARY_MAX + 2);
    if (!file_read_fd(fd, &reply, error))
        return false;
    struct text rest = buffer_text(&reply);
    job->policy = BUFFER(POLICY_TEXT_MAX);
    job->summary = BUFFER(LEARN_SUMMARY_MAX);
    buffer_add(&job->policy, text_split(&rest, '\0'));
    if (!text_ends(rest, TEXT("\0")))
        return error_set(error, "the process that reads the log failed");
    buffer_add(&job->summary, text_split(&rest, '\0'));
    return !(job->policy.failed || job->summary.failed) || error_memory(error);
}

static bool run_child(struct learn_job *job, const char *log_path, const char *id, bool quiet,
                      struct error *error)
{
    CLEANUP(fd_close) int log = safe_open(log_path, O_RDONLY | O_NONBLOCK, 0, error);
    CLEANUP(fd_close) int existing = log < 0 ? -1 : blob_make(job->existing, error);
    int ends[2];
    if (existing < 0)
        return false;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, "cannot make a pipe");
    CLEANUP(fd_close) int reply = ends[0];
    const char *loud[] = {"postern", LEARN_CHILD_COMMAND, "--", job->path, log_path, id, NULL};
    const char *silent[] = {
        "postern", LEARN_CHILD_COMMAND, "--quiet", "--", job->path, log_path, id, NULL};
    pid_t pid = -1;
    errno = spawn_child(quiet ? silent : loud, log, ends[1], existing, &pid);
    fd_close(&ends[1]);
    if (errno != 0)
        return error_system(error, "cannot start a process to read the log");
    bool replied = read_reply(reply, job, error);
    if (!replied)
        kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return replied;
}

bool learn_from_run(struct learn_target *target, const char *log, const char *id, bool quiet,
                    struct error *error)
{
    CLEANUP(learn_job_free) struct learn_job job = learn_target_job(target);
    if (run_child(&job, log, id, quiet, error))
        return learn_target_write(target, &job, quiet, error);
    error_prefix(error, "nothing was added to %s", job.path);
    return error_remedy(error, "try 'postern learn --into'");
}
