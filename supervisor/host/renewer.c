#include "supervisor/host/renewer.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "supervisor/host/secret_command.h"
#include "supervisor/host/user_command.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define RENEW_EVERY_MS (UINT64_C(50) * 60 * 1000)
#define RENEW_AHEAD_MS (UINT64_C(5) * 60 * 1000)
#define DELAY_LEAST_MS 1000
#define RETRY_MOST_MS 60000

static uint64_t delay_after_success(uint64_t now, uint64_t expires_ms)
{
    if (!expires_ms)
        return RENEW_EVERY_MS;
    uint64_t life = expires_ms > now ? expires_ms - now : 0;
    uint64_t delay = life - (life / 3 < RENEW_AHEAD_MS ? life / 3 : RENEW_AHEAD_MS);
    return delay > DELAY_LEAST_MS ? delay : DELAY_LEAST_MS;
}

static bool set_number(json_t *state, const char *key, uint64_t number)
{
    return json_object_set_new(state, key, json_integer((json_int_t)number)) == 0;
}

static bool run(json_t *state, bool attended, int cancel_fd, struct error *error)
{
    const struct secret_command command = {json_member_string(state, "command"),
                                           json_object_get(state, "variables"), attended,
                                           cancel_fd};
    uint64_t expires_ms;
    json_t *value = secret_command_run(&command, &expires_ms, error);
    uint64_t now = clock_wall_ms();
    return value && ((json_object_set_new(state, "value", value) == 0 &&
                      set_number(state, "expires_ms", expires_ms) &&
                      set_number(state, "due_ms", now + delay_after_success(now, expires_ms))) ||
                     error_memory(error));
}

void renewer_run_again(json_t *state, int cancel_fd)
{
    struct error error;
    uint64_t retry_ms = json_object_get(state, "error") ? 2 * json_member_number(state, "retry_ms")
                                                        : DELAY_LEAST_MS;
    json_object_del(state, "error");
    if (run(state, false, cancel_fd, &error))
        return;
    retry_ms = retry_ms < RETRY_MOST_MS ? retry_ms : RETRY_MOST_MS;
    json_object_set_new(state, "error", json_lenient_string(text_of(error.message)));
    set_number(state, "retry_ms", retry_ms);
    set_number(state, "due_ms", clock_wall_ms() + retry_ms);
}

static bool check_named(const struct policy *policy, const char *name, struct error *error)
{
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        if (strcmp(secret.name, name) == 0)
            return secret.source != SECRET_FROM_FILE ||
                   error_set(error, "that secret comes from a file; remove its `from`");
    }
    return error_set(error, "there is no such secret; say where it may go with --secret %s=HOST",
                     name);
}

static json_t *run_first(const struct policy *policy, const char *name, json_t *command,
                         const struct path_list *writable, struct error *error)
{
    CLEANUP(json_release)
    json_t *state = json_pack("{ss sO so}", "name", name, "command", command, "variables",
                              user_command_variables(writable));
    if ((state || error_memory(error)) && check_named(policy, name, error) &&
        run(state, true, -1, error))
        return json_incref(state);
    error_prefix(error, "--secret-command %s", name);
    return NULL;
}

/* A path that names a descriptor would be another file in the renewer. A pipe is read only once. */
static bool can_follow(const char *path)
{
    struct stat status;
    return !text_starts(text_of(path), TEXT("/dev/fd/")) &&
           !text_starts(text_of(path), TEXT("/proc/self/")) && strcmp(path, "/dev/stdin") != 0 &&
           utf8_valid(text_of(path)) && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Once such a file was removed, the sandbox could put a link to any other file in its place. */
static bool is_in_reach(const struct secret *secret, const struct path_list *writable)
{
    if (!path_passes_through(secret->location, writable))
        return false;
    warn_user("the secret %s keeps its first value, because the command can write to a folder "
              "above %s; move that file to have its changes followed",
              secret->name, secret->location);
    return true;
}

json_t *renewer_prepare(const struct policy *policy, json_t *commands, bool follows_files,
                        const struct path_list *writable, struct error *error)
{
    CLEANUP(json_release) json_t *states = json_object();
    const char *name;
    json_t *command;
    json_object_foreach (commands, name, command) {
        json_t *state = run_first(policy, name, command, writable, error);
        if (!state)
            return NULL;
        json_put(&states, name, state);
    }
    for (size_t i = 0; follows_files && i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        if (secret.source == SECRET_FROM_FILE && can_follow(secret.location) &&
            !is_in_reach(&secret, writable))
            json_put(&states, secret.name,
                     json_pack("{ss ss}", "name", secret.name, "file", secret.location));
    }
    if (!states)
        error_memory(error);
    return json_incref(states);
}

json_t *renewer_values(json_t *states, struct error *error)
{
    json_t *values = json_object();
    const char *name;
    json_t *state;
    json_object_foreach (states, name, state)
        if (json_object_get(state, "value"))
            json_put(&values, name, json_incref(json_object_get(state, "value")));
    if (!values)
        error_memory(error);
    return values;
}

/* A memory file, since a value must never be in an argument list or the environment. */
static int write_settings(json_t *states, json_t *daemon, struct error *error)
{
    CLEANUP(json_release)
    json_t *settings = json_pack("{sO sO*}", "secrets", states, "daemon", daemon);
    CLEANUP(string_wipe) char *text = settings ? json_to_text(settings, JSON_COMPACT) : NULL;
    if (text)
        return blob_make(text_of(text), error);
    error_memory(error);
    return -1;
}

/* Forks once more, so that nobody has to reap the renewer. It keeps none of the caller's output. */
static _Noreturn void execute_detached(int settings, int channel)
{
    pid_t pid = setsid() < 0 ? -1 : fork();
    if (pid != 0)
        _exit(pid < 0 ? errno : 0);
    sigset_t none;
    sigemptyset(&none);
    int null = open("/dev/null", O_WRONLY);
    if (dup2(settings, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
        dup2(null, STDERR_FILENO) >= 0 && dup2(channel, RENEWER_CHANNEL_FD) >= 0 &&
        fcntl(RENEWER_CHANNEL_FD, F_SETFD, 0) == 0 &&
        close_range(RENEWER_CHANNEL_FD + 1, ~0U, 0) == 0 && chdir("/") == 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execl("/proc/self/exe", "postern", RENEWER_COMMAND, NULL);
    _exit(EXIT_FAILURE);
}

bool renewer_start(json_t *states, json_t *daemon, int channel, struct error *error)
{
    CLEANUP(fd_close) int settings = write_settings(states, daemon, error);
    if (settings < 0)
        return false;
    int status = 0;
    pid_t pid = fork();
    if (pid == 0)
        execute_detached(settings, channel);
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status)
        errno = WEXITSTATUS(status);
    return (pid > 0 && status == 0) ||
           error_system(error, "cannot start the process that renews secrets");
}
