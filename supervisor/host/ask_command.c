#include "supervisor/host/ask_command.h"

#include "base/json.h"
#include "base/list.h"
#include "supervisor/host/user_command.h"
#include "supervisor/json_util.h"
#include "supervisor/path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUTPUT_MAX 256

struct ask_command {
    const char *path;
    json_t *variables;
    struct workload_user user;
    struct list runs;
};

struct ask_command_run {
    struct list link;
    struct ev_loop *loop;
    struct user_process process;
    ev_io exited, readable;
    ev_timer timeout;
    ask_command_ended_fn *ended; /* NULL once the owner has stopped it */
    void *owner;
    const char *killed_for;
    size_t length;
    char output[OUTPUT_MAX];
};

static char *resolve_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0
               ? realpath(path, NULL)
               : NULL;
}

char *ask_command_find(const char *given, struct error *error)
{
    bool is_path = strchr(given, '/');
    CLEANUP(json_release)
    json_t *variables = is_path ? NULL : user_command_variables(&(struct path_list){0});
    const char *search_path = json_member_string(variables, "PATH");
    char *found = is_path ? resolve_program(given) : NULL;
    for (struct text rest = text_of(search_path); rest.length && !found;) {
        struct text dir = text_split(&rest, ':');
        struct path path;
        if (path_format(&path, error, "%.*s/%s", TEXT_ARGUMENTS(dir), given))
            found = resolve_program(path.text);
    }
    if (!found)
        error_set(error,
                  "--ask-command %s is not a program that can be run; give an executable file's "
                  "path, with no arguments",
                  given);
    return found;
}

bool ask_command_avoid(struct ask_command *command, const struct path_list *writable,
                       struct error *error)
{
    json_replace(&command->variables, user_command_variables(writable));
    return command->variables || error_memory(error);
}

struct ask_command *ask_command_new(const char *path, struct error *error)
{
    struct ask_command *command = malloc(sizeof *command);
    if (!command) {
        error_memory(error);
        return NULL;
    }
    *command = (struct ask_command){.path = path};
    list_init(&command->runs);
    if (ask_command_avoid(command, &(struct path_list){0}, error) &&
        user_choose(&command->user, NULL, error))
        return command;
    ask_command_free(command);
    return NULL;
}

static void kill_for(struct ask_command_run *run, const char *why)
{
    run->killed_for = why;
    ev_io_stop(run->loop, &run->readable);
    if (ev_is_active(&run->exited))
        user_process_kill(&run->process);
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct ask_command_run *run = CONTAINER_OF(watcher, struct ask_command_run, readable);
    ssize_t got = read(watcher->fd, run->output + run->length, OUTPUT_MAX - run->length);
    run->length += got > 0 ? (size_t)got : 0;
    if (run->length == OUTPUT_MAX)
        kill_for(run, "it printed more than one word");
    else if (got == 0)
        ev_io_stop(loop, watcher);
}

static void on_timeout(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    kill_for(CONTAINER_OF(timer, struct ask_command_run, timeout), "it ran for an hour");
}

static void on_exited(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct ask_command_run *run = CONTAINER_OF(watcher, struct ask_command_run, exited);
    struct error error;
    if (ev_is_active(&run->readable))
        on_readable(loop, &run->readable, events);
    ev_io_stop(loop, &run->readable);
    ev_io_stop(loop, &run->exited);
    ev_timer_stop(loop, &run->timeout);
    bool succeeded = user_process_reap(&run->process, &error);
    if (run->killed_for)
        succeeded = error_set(&error, "%s", run->killed_for);
    if (run->ended)
        run->ended(run->owner, (struct text){run->output, run->length}, succeeded ? NULL : &error);
    list_remove(&run->link);
    free(run);
}

struct ask_command_run *ask_command_start(struct ev_loop *loop, struct ask_command *command,
                                          const json_t *question, ask_command_ended_fn *ended,
                                          void *owner, struct error *error)
{
    CLEANUP(pointer_free)
    char *text = question ? json_to_text(question, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    CLEANUP(buffer_free) struct buffer line = BUFFER(UINT32_MAX);
    buffer_add(&line, text_of(text));
    buffer_add_byte(&line, '\n');
    struct ask_command_run *run = text && !line.failed ? malloc(sizeof *run) : NULL;
    if (!run) {
        error_memory(error);
        return NULL;
    }
    *run = (struct ask_command_run){.loop = loop, .ended = ended, .owner = owner};
    struct user_command spec = {.argv = (const char *[]){command->path, NULL},
                                .variables = command->variables,
                                .user = &command->user,
                                .input = buffer_text(&line)};
    if (!user_command_start(&spec, &run->process, error)) {
        free(run);
        return NULL;
    }
    list_append(&command->runs, &run->link);
    ev_io_init(&run->exited, on_exited, run->process.exited, EV_READ);
    ev_io_init(&run->readable, on_readable, run->process.output, EV_READ);
    ev_timer_init(&run->timeout, on_timeout, ASK_COMMAND_SECONDS, 0);
    ev_io_start(loop, &run->exited);
    ev_timer_start(loop, &run->timeout);
    if (fcntl(run->process.output, F_SETFL, O_NONBLOCK) == 0)
        ev_io_start(loop, &run->readable);
    else
        kill_for(run, "its output cannot be read");
    return run;
}

void ask_command_stop(struct ask_command_run *run)
{
    run->ended = NULL;
    kill_for(run, "it was stopped");
}

void ask_command_free(struct ask_command *command)
{
    if (!command)
        return;
    LIST_EACH (link, &command->runs) {
        struct ask_command_run *run = CONTAINER_OF(link, struct ask_command_run, link);
        ask_command_stop(run);
        on_exited(run->loop, &run->exited, EV_READ);
    }
    user_free(&command->user);
    json_decref(command->variables);
    free(command);
}
