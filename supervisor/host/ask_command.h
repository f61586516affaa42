/* Runs the program of --ask-command for one question, without making the loop wait. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "netns-setup/workload/paths.h"

#include <ev.h>
#include <jansson.h>

#define ASK_COMMAND_SECONDS 3600

struct ask_command;
struct ask_command_run;

/* `failure` is NULL if the program exited with status 0. Must call ask_command_stop. */
typedef void ask_command_ended_fn(void *owner, struct text output, const struct error *failure);

/*
 * The absolute path, from malloc, of a program that is named by a path or is on the PATH. It is
 * found before any sandbox runs, so that none can put another in its place.
 */
MUST_USE char *ask_command_find(const char *given, struct error *error);
/* Borrows `path`. */
MUST_USE struct ask_command *ask_command_new(const char *path, struct error *error);
/* Takes these folders out of the program's PATH and the like, as user_command_variables says. */
MUST_USE bool ask_command_avoid(struct ask_command *command, const struct path_list *writable,
                                struct error *error);
/* Waits for the programs that have been stopped. Takes NULL. */
void ask_command_free(struct ask_command *command);

/* `question` is NULL if there was no memory for it. */
MUST_USE struct ask_command_run *
ask_command_start(struct ev_loop *loop, struct ask_command *command, const json_t *question,
                  ask_command_ended_fn *ended, void *owner, struct error *error);
/* Kills the program if it still runs. `ended` is not called after this. */
void ask_command_stop(struct ask_command_run *run);
