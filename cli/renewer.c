/* The loop of a renewer, which supervisor/host/renewer.h describes, and its way to a daemon. */
#include "cli/renewer.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/host/file_stamp.h"
#include "supervisor/host/renewer.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Polling sees every way in which a path comes to lead elsewhere, and a clock that is set. */
#define POLL_MS 1000
#define RECONNECT_MS 500
#define RECONNECT_TRIES (60 * 60 * 1000 / RECONNECT_MS)

struct renewer {
    int channel;
    bool dismissed;
    struct buffer input;
    size_t count;
    struct renewed {
        json_t *state;
        struct file_stamp stamp;
        bool wanted; /* by the supervisor, which waits for an answer */
    } secrets[SECRETS_MAX];
};

json_t *secret_command_flags(const struct arguments *arguments, struct error *error)
{
    CLEANUP(json_release) json_t *all = json_object();
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, "secret-command", &position));) {
        struct text command = text_of(given);
        CLEANUP(pointer_free) char *name = text_copy(text_trim(text_split(&command, '=')));
        if (!name || !name[0] || strchr(name, ' ') || text_trim(command).length == 0 ||
            json_object_get(all, name) ||
            json_object_set_new(all, name, json_stringn(command.data, command.length)) != 0) {
            error_set(error, "--secret-command needs VAR=COMMAND in UTF-8, once for each secret, "
                             "as in 'GITHUB_TOKEN=gh auth token'");
            return NULL;
        }
    }
    if (!all)
        error_memory(error);
    return json_incref(all);
}

/* The state as the supervisor may see it, or NULL for want of memory. */
static json_t *shown_state(json_t *state)
{
    json_t *shown = json_copy(state);
    json_object_del(shown, "command");
    json_object_del(shown, "variables");
    return shown;
}

/* Fails with ESRCH if the daemon refuses, as it does once the sandbox is gone. */
static int connect_to_daemon(const json_t *daemon, json_t *states, struct error *error)
{
    struct path socket;
    char answer[sizeof RENEWER_ACCEPTED] = "";
    json_t *shown = json_object();
    const char *name;
    json_t *state;
    json_object_foreach (states, name, state)
        json_put(&shown, name, shown_state(state));
    CLEANUP(json_release)
    json_t *body = json_pack("{ss so}", "id", json_member_string(daemon, "id"), "states", shown);
    struct control_call call = {"POST", json_member_string(daemon, "sandbox"), "/renewer", body};
    if (!(body || error_memory(error)) ||
        !path_format(&socket, error, "%s", json_member_string(daemon, "control")))
        return -1;
    CLEANUP(fd_close) int fd = control_send(&socket, &call, error);
    if (fd < 0 || (recv(fd, answer, sizeof answer - 1, MSG_WAITALL) > 0 &&
                   strcmp(answer, RENEWER_ACCEPTED) == 0))
        return fd_take(&fd);
    error_set(error, "the daemon does not take its renewals; upgrade the daemon");
    error->number = text_starts(text_of(answer), TEXT("HTTP/1.1 404")) ? ESRCH : EAGAIN;
    return -1;
}

json_t *renewer_task_prepare(struct renewer_task *task, const struct policy *policy,
                             struct error *error)
{
    task->states = renewer_prepare(policy, task->commands, true, &(struct path_list){0}, error);
    return task->states ? renewer_values(task->states, error) : NULL;
}

void renewer_task_free(struct renewer_task *task)
{
    json_release(&task->commands);
    json_release(&task->states);
}

static bool start_for_daemon(const struct renewer_task *task, const struct arguments *arguments,
                             const json_t *sandbox, struct error *error)
{
    struct path socket;
    if (!api_find_daemon(arguments, &socket, error))
        return false;
    CLEANUP(json_release)
    json_t *daemon =
        json_pack("{ss ss ss}", "control", socket.text, "sandbox",
                  json_member_string(sandbox, "name"), "id", json_member_string(sandbox, "id"));
    if (!daemon)
        return error_memory(error);
    CLEANUP(fd_close) int channel = connect_to_daemon(daemon, task->states, error);
    return channel >= 0 && renewer_start(task->states, daemon, channel, error);
}

void renewer_task_start(const struct renewer_task *task, const struct arguments *arguments,
                        const json_t *sandbox)
{
    struct error error;
    if (json_object_size(task->states) && !start_for_daemon(task, arguments, sandbox, &error))
        warn_user("the sandbox's secrets keep their first values: %s", error.message);
}

static bool send_state(const struct renewer *renewer, json_t *state, bool renewing)
{
    CLEANUP(json_release) json_t *shown = shown_state(state);
    json_put(&shown, "renewing", json_boolean(renewing));
    CLEANUP(string_wipe) char *line = shown ? json_to_text(shown, JSON_COMPACT) : NULL;
    return line && file_write_fd(renewer->channel, text_of(line)) &&
           file_write_fd(renewer->channel, TEXT("\n"));
}

/* Waits for the supervisor's requests. False if there will be no more. */
static bool receive(struct renewer *renewer, int timeout_ms)
{
    if (poll(&(struct pollfd){renewer->channel, POLLIN, 0}, 1, timeout_ms) <= 0)
        return true;
    size_t room = buffer_room(&renewer->input);
    char *space = buffer_reserve(&renewer->input, room);
    ssize_t got = space ? read(renewer->channel, space, room) : 0;
    if (got <= 0)
        return false;
    buffer_commit(&renewer->input, (size_t)got);
    for (struct text rest; text_has(rest = buffer_text(&renewer->input), '\n');) {
        struct text name = text_split(&rest, '\n');
        renewer->dismissed |= name.length == 0;
        for (size_t i = 0; i < renewer->count; i++)
            renewer->secrets[i].wanted |=
                text_equal(name, text_of(json_member_string(renewer->secrets[i].state, "name")));
        buffer_consume(&renewer->input, name.length + 1);
    }
    return !renewer->dismissed;
}

static bool follow_file(struct renewer *renewer, struct renewed *secret, const char *path)
{
    if (!file_stamp_update(&secret->stamp, path) && !secret->wanted)
        return true;
    struct error error;
    struct stat status;
    secret->wanted = false;
    json_object_del(secret->state, "error");
    /* A pipe could be read only once. */
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode)) {
        json_t *value = secret_read_named(json_member_string(secret->state, "name"),
                                          SECRET_FROM_FILE, path, &error);
        json_object_set_new(secret->state, value ? "value" : "error",
                            value ? value : json_lenient_string(text_of(error.message)));
    }
    return send_state(renewer, secret->state, false);
}

static bool renew_if_due(struct renewer *renewer, struct renewed *secret)
{
    if (!secret->wanted && json_member_number(secret->state, "due_ms") > clock_wall_ms())
        return true;
    if (!send_state(renewer, secret->state, true))
        return false;
    renewer_run_again(secret->state, renewer->channel);
    /* This run also answers a request that crossed the news of its start. */
    bool open = receive(renewer, 0);
    secret->wanted = false;
    return open && send_state(renewer, secret->state, false);
}

static int time_to_wait(const struct renewer *renewer)
{
    uint64_t now = clock_wall_ms(), next = now + POLL_MS;
    for (size_t i = 0; i < renewer->count; i++) {
        uint64_t due = json_member_number(renewer->secrets[i].state, "due_ms");
        if (renewer->secrets[i].wanted)
            return 0;
        next = due && due < next ? due : next;
    }
    return next > now ? (int)(next - now) : 0;
}

/* Until the channel closes. */
static void serve(struct renewer *renewer)
{
    for (bool open = true; open;) {
        for (size_t i = 0; open && i < renewer->count; i++) {
            struct renewed *secret = &renewer->secrets[i];
            const char *path = json_member_string(secret->state, "file");
            open = path ? follow_file(renewer, secret, path) : renew_if_due(renewer, secret);
        }
        open = open && receive(renewer, time_to_wait(renewer));
    }
    fd_close(&renewer->channel);
    buffer_free(&renewer->input);
}

static int reconnect(json_t *settings)
{
    const json_t *daemon = json_object_get(settings, "daemon");
    struct error error = {0};
    int fd = -1;
    for (int i = 0; daemon && fd < 0 && error.number != ESRCH && i < RECONNECT_TRIES; i++) {
        poll(NULL, 0, RECONNECT_MS);
        fd = connect_to_daemon(daemon, json_object_get(settings, "secrets"), &error);
    }
    return fd;
}

static json_t *read_settings(struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer text = BUFFER(SECRETS_MAX * RENEWER_LINE_MAX);
    /* Replacing the descriptor frees the file, which holds the first values. */
    return blob_read(STDIN_FILENO, &text, error) && dup2(STDOUT_FILENO, STDIN_FILENO) >= 0
               ? json_parse_object(buffer_text(&text), error)
               : NULL;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    struct renewer renewer = {.channel = RENEWER_CHANNEL_FD, .input = BUFFER(64 * 1024)};
    secrets_forbid_core_files();
    CLEANUP(json_release) json_t *settings = read_settings(&error);
    if (!settings)
        return arguments_misuse(arguments, "only Postern itself runs this command");
    (void)prctl(PR_SET_NAME, "postern-renewer", 0, 0, 0);
    (void)signal(SIGPIPE, SIG_IGN);
    const char *name;
    json_t *state;
    json_object_foreach (json_object_get(settings, "secrets"), name, state)
        if (renewer.count < SECRETS_MAX)
            renewer.secrets[renewer.count++].state = state;
    do
        serve(&renewer);
    while (!renewer.dismissed && (renewer.channel = reconnect(settings)) >= 0);
    return EXIT_SUCCESS;
}

const struct command command_renewer = {
    .name = RENEWER_COMMAND,
    .description =
        "Runs secrets' commands and follows their files, for the Postern that starts it.",
    .examples = "",
    .groups = (const struct flag_group[]){{0}},
    .run = run,
};
