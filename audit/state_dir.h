/* The state folder: where `run` keeps its logs, and a note of which run was the latest. */
#pragma once

#include "base/error.h"

#include <limits.h>

#define RUN_ID_MAX 64
#define STATE_IN_HOME ".local/state/postern"

/* $XDG_STATE_HOME/postern, else in home. Root takes no other user's. It may not exist yet. */
MUST_USE bool state_folder(char path[PATH_MAX], struct error *error);
/* Makes the folder (mode 0700) and names a log in it, TIME-ID.jsonl, which is not created. */
MUST_USE bool state_new_log(const char *id, char path[PATH_MAX], struct error *error);

struct latest_run {
    char id[RUN_ID_MAX + 1];
    char log[PATH_MAX];
};

/* Notes the run that log readers take by default. `log` exists; unless it is a file, fails. */
MUST_USE bool state_note_latest(const char *id, const char *log, struct error *error);
MUST_USE bool state_find_latest(struct latest_run *run, struct error *error);
