/*
 * Runs a program that the user named in a flag, outside any sandbox. It runs in the root directory,
 * with this process's environment and none of its descriptors, and dies with the calling thread.
 */
#pragma once

#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/user.h"

#include <jansson.h>

struct user_command {
    const char *const *argv; /* ends in NULL; argv[0] is looked up in its PATH */
    json_t *variables;       /* from user_command_variables, or NULL */
    /* From user_choose with no name: this process's user or, under sudo, sudo's caller. */
    const struct workload_user *user;
    struct text input;
    /* Its stderr is ours, and it may prompt on our terminal. Otherwise it has neither. */
    bool attended;
};

struct user_process {
    pid_t pid;
    int exited; /* a pidfd, which is readable once the process has exited */
    int output; /* its stdout: a pipe, which a program that it started may keep open */
};

/* Does not wait for the program, so an event loop can use it. Then call user_process_reap. */
MUST_USE bool user_command_start(const struct user_command *command, struct user_process *process,
                                 struct error *error);
/* Also kills the process group, unless the command shares our terminal. */
void user_process_kill(const struct user_process *process);
/* Waits for the process, and closes both descriptors. Fails unless its exit status is 0. */
MUST_USE bool user_process_reap(struct user_process *process, struct error *error);

/*
 * Runs it to its end, and blocks. It is killed if it fills `output` to the ceiling, if it takes too
 * long, or if the peer of the socket `cancel_fd` (or -1) closes. No message quotes the output.
 */
MUST_USE bool user_command_run(const struct user_command *command, unsigned timeout_ms,
                               int cancel_fd, struct buffer *output, struct error *error);

/*
 * Changes to this process's environment, as {NAME: VALUE or null}, which keep a command from
 * loading what a sandbox wrote. PATH, PYTHONPATH and the like lose their entries that pass through
 * `writable`, or through the working directory unless that holds the home directory. PATH is always
 * included, and loses its relative entries too. NULL for want of memory.
 */
MUST_USE json_t *user_command_variables(const struct path_list *writable);
