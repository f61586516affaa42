/*
 * Runs a program that the user named in a flag, outside any sandbox. It runs in the root directory,
 * with this process's environment and none of its descriptors, and dies with the calling thread.
 */
#pragma once

#include "netns-setup/workload/user.h"

struct user_command {
    const char *const *argv; /* ends in NULL; argv[0] is looked up in `search_path` */
    const char *search_path; /* its PATH, from user_command_search_path; NULL for none */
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
 * This process's PATH, less its relative entries and those inside the working directory, such as
 * node_modules/.bin, which a sandbox can write. The latter stay if that directory holds the home
 * directory. The result is from malloc, and NULL if no entry is left.
 */
MUST_USE char *user_command_search_path(void);
