#include "audit/state_dir.h"
#include "base/file.h"
#include "cli/commands.h"
#include "netns-setup/confine.h"
#include "netns-setup/confine_landlock.h"
#include "netns-setup/gateway/gateway.h"
#include "netns-setup/workload/workload.h"
#include "rules/name_libraries.h"
#include "supervisor/certs_loader.h"
#include "supervisor/files/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct probe_result {
    bool passed;
    struct error *error;
};

static void on_ended(void *owner, int status, const struct error *error)
{
    struct probe_result *result = owner;
    result->passed = status == 0;
    if (error)
        *result->error = *error;
    else if (status != 0)
        error_set(result->error, "set-up ended with status %d", status);
}

/* Sets up a sandbox as `run` does, but executes no command. */
static bool try_view(const struct file_view *view, struct error *error)
{
    static const char *const read_only[] = {"/proc/self/exe", NULL};
    static const char *const covers[] = {"/etc/resolv.conf", NULL};
    const struct workload_spec spec = {.read_only = read_only, .view = view};
    const struct workload_file file = {"resolv.conf", TEXT("\n"), covers};
    const struct workload_launch launch = {.files = &file, .file_count = 1};
    struct probe_result result = {.error = error};
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV);
    if (!loop)
        return error_system(error, "cannot make an event loop");
    struct workload *workload = workload_prepare(loop, &spec, on_ended, &result, error);
    if (workload && workload_start(workload, &launch, error))
        ev_run(loop, 0);
    workload_free(workload);
    ev_loop_destroy(loop);
    return result.passed;
}

static bool try_sandbox(struct error *error)
{
    return try_view(NULL, error);
}

static bool try_files(struct error *error)
{
    CLEANUP(file_view_free) struct file_view view = {0};
    char cwd[PATH_MAX];
    file_view_add(&view, VIEW_TEMPORARY, "/tmp", NULL);
    if (getcwd(cwd, sizeof cwd) && cwd[1])
        file_view_add(&view, VIEW_READ, cwd, NULL);
    return try_view(&view, error);
}

static bool try_confining(struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, "cannot make a pipe");
    CLEANUP(fd_close) int report = ends[0];
    pid_t child = fork();
    if (child == 0)
        _exit(confine_process(&(struct confinement){.kept_fds = &ends[1], .kept_count = 1}, error)
                  ? EXIT_SUCCESS
                  : write(ends[1], error, sizeof *error) != 0);
    fd_close(&ends[1]);
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return error_system(error, "cannot start a process");
    if (status != 0 && read(report, error, sizeof *error) != (ssize_t)sizeof *error)
        error_set(error, "a confined process died with wait status %d", status);
    return status == 0;
}

static bool try_state_dir(struct error *error)
{
    char dir[PATH_MAX];
    if (!state_dir_path(dir, error))
        return false;
    if (dir_make(dir, 0700, error) &&
        (access(dir, W_OK | X_OK) == 0 || error_system(error, "cannot write in %s", dir)))
        return true;
    return error_remedy(error, "set XDG_STATE_HOME to a folder of yours");
}

static bool try_libraries(struct error *error)
{
    return certs_load(error) && name_libraries_load(&(struct name_libraries){0}, error);
}

static bool has_landlock_scopes(struct error *error)
{
    return landlock_abi() >= LANDLOCK_ABI_SCOPES ||
           error_set(error,
                     "Landlock ABI is %d, so a command's 'kill 0' fails, as it would reach "
                     "the caller; Linux 6.12 with Landlock turned on has ABI %d",
                     landlock_abi(), LANDLOCK_ABI_SCOPES);
}

static bool has_landlock_sockets(struct error *error)
{
    return landlock_abi() >= LANDLOCK_ABI_UNIX_SOCKETS ||
           error_set(error,
                     "Landlock ABI is %d, so mounts alone cover the host's sockets: the usual "
                     "folders, and all that are bound when a run starts; ABI %d refuses every one",
                     landlock_abi(), LANDLOCK_ABI_UNIX_SOCKETS);
}

static const struct doctor_check {
    const char *subject;
    bool (*passes)(struct error *error);
    bool needed;
} checks[] = {
    {"a sandbox's namespaces, mounts and filters", try_sandbox, true},
    {"a gateway's link, nftables rules and sockets", gateway_probe, true},
    {"confining the proxy", try_confining, true},
    {"the libraries that are loaded on demand", try_libraries, true},
    {"the folder for logs", try_state_dir, true},
    {"confining files, for --write and --read", try_files, true},
    {"importing a run's commits, for --write", files_probe_git, false},
    {"keeping signals inside a sandbox", has_landlock_scopes, false},
    {"refusing the host's Unix sockets wherever they are", has_landlock_sockets, false},
};

static void print_cause(const struct error *error)
{
    CLEANUP(buffer_free) struct buffer cause = BUFFER(4 * sizeof error->message);
    buffer_add_printable(&cause, text_of(error->message));
    printf("      %.*s\n", TEXT_ARGUMENTS(buffer_text(&cause)));
}

static int doctor_run(UNUSED const struct arguments *arguments)
{
    bool ready = true;
    for (const struct doctor_check *check = checks; check < checks + ARRAY_LENGTH(checks);
         check++) {
        struct error error;
        bool passed = check->passes(&error);
        printf("%-5s %s\n", passed ? "ok" : check->needed ? "FAIL" : "note", check->subject);
        if (!passed)
            print_cause(&error);
        ready &= passed || !check->needed;
    }
    puts(ready ? "'postern run' can work here, as this user."
               : "'postern run' cannot work here, as this user, until each FAIL is fixed.");
    return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_doctor = {
    .name = "doctor",
    .operands = "",
    .summary = "check that this machine can run sandboxes",
    .description = "Tries each step of the set-up that 'postern run' goes through, as the calling "
                   "user, and gives the cause and the remedy for any that fails. It sends no "
                   "packet. A note is a weaker guarantee on this kernel, not a failure. Exits 1 "
                   "if a step fails.",
    .examples = "postern doctor\n"
                "# The same for the sandboxes that root starts\n"
                "sudo postern doctor\n",
    .run = doctor_run,
};
