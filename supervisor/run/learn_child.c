/*
 * The child gets the log as standard input, and the policy file's text as EXISTING_FD. On success
 * it writes the new text, a NUL, the summary and a NUL to standard output.
 */
#include "supervisor/run/learn_child.h"

#include "base/file.h"
#include "base/safe_open.h"
#include "netns-setup/confine.h"
#include "rules/name_libraries.h"
#include "rules/policy.h"
#include "supervisor/process/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXISTING_FD 3
#define LEARN_MINUTES 60
#define GIBIBYTE ((rlim_t)1 << 30)

static const struct call_rule learn_calls[] = {
    {CALL(dup3), {INT_IS(1, STDIN_FILENO)}}, /* puts the log back on standard input */
    {CALL(fcntl), {INT_IS(0, STDIN_FILENO), INT_IS(1, F_DUPFD_CLOEXEC)}}, /* for zlib */
    {CALL(memfd_create)}, /* a compiled policy is a sealed memory file */
    {CALL(fcntl), {INT_IS(1, F_ADD_SEALS)}},
    {CALL(lseek)}, /* zlib */
};

static bool limit_memory(struct error *error)
{
    static const struct {
        int resource;
        rlim_t most;
    } limits[] = {{RLIMIT_AS, 8 * GIBIBYTE}, {RLIMIT_FSIZE, GIBIBYTE}, {RLIMIT_NOFILE, 12}};
    for (size_t i = 0; i < ARRAY_LENGTH(limits) && !CONFINE_INSTRUMENTED; i++)
        if (!confine_lower_limit(limits[i].resource, limits[i].most, error))
            return false;
    return true;
}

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
    if (!name_libraries_load(&(struct name_libraries){0}, error) ||
        !confine_process(&confinement, error) || !limit_memory(error))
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

int learn_child_main(const char *policy_path, const char *log_path, const char *id)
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
    struct log_input input = {
        .paths = (const char *[]){"-"}, .ids = &id, .path_count = 1, .stdin_name = log_path};
    if (learn_confined(&job, &input, &error))
        return EXIT_SUCCESS;
    warn_user("%s", error.message);
    return EXIT_FAILURE;
}

static bool read_reply(int fd, struct learn_job *job, struct error *error)
{
    CLEANUP(buffer_free) struct buffer reply = BUFFER(POLICY_TEXT_MAX + LEARN_SUMMARY_MAX + 2);
    if (lseek(fd, 0, SEEK_SET) != 0)
        return error_system(error, "cannot read what was learnt");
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

static bool await_exit(pid_t pid, struct error *error)
{
    CLEANUP(fd_close) int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd exited = {.fd = pidfd, .events = POLLIN};
    int ready = pidfd < 0 ? -1 : poll(&exited, 1, LEARN_MINUTES * 60 * 1000);
    if (ready < 0)
        error_system(error, "cannot wait for the process that reads the log");
    else if (ready == 0)
        error_set(error, "the log was not read within %d minutes", LEARN_MINUTES);
    kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return ready == 1;
}

static bool run_child(struct learn_job *job, const char *log_path, const char *id,
                      struct error *error)
{
    CLEANUP(fd_close) int log = safe_open(log_path, O_RDONLY | O_NONBLOCK, 0, error);
    CLEANUP(fd_close) int existing = log < 0 ? -1 : blob_make(job->existing, error);
    if (existing < 0)
        return false;
    CLEANUP(fd_close) int reply = memfd_create("learnt", MFD_CLOEXEC);
    int errors[2] = {-1, -1};
    const char *argv[] = {"postern", LEARN_CHILD_COMMAND, "--", job->path, log_path, id, NULL};
    pid_t pid = reply < 0 || pipe2(errors, O_CLOEXEC | O_NONBLOCK) != 0
                    ? -1
                    : spawn_own_program("/proc/self/exe", argv,
                                        (int[]){log, reply, errors[1], existing, -1});
    CLEANUP(fd_close) int messages = errors[0];
    fd_close(&errors[1]);
    if (pid < 0)
        return error_system(error, "cannot start a process to read the log");
    bool exited = await_exit(pid, error);
    spawn_show_stderr(messages, "");
    return exited && read_reply(reply, job, error);
}

bool learn_from_run(struct learn_target *target, const char *log, const char *id, bool quiet,
                    struct error *error)
{
    CLEANUP(learn_job_free) struct learn_job job = learn_target_job(target);
    if (run_child(&job, log, id, error) && learn_job_check(&job, error))
        return learn_target_write(target, &job, quiet, error);
    error_prefix(error, "nothing was added to %s", job.path);
    return error_remedy(error, "try 'postern learn --into'");
}
