/*
 * The user's state directory. It holds:
 *
 *   TIME-ID.jsonl   the default log of each run
 *   latest          the latest run's id, a newline, and the absolute path of its log
 *   runs, runs.old  an index of recent runs: a `start` record for each, whose `path` is its log
 *   placeholder.key the key that secrets' placeholders are derived from
 *   policies/       the policies that logs refer to by hash
 *   daemon/         the default state directory of `postern serve`
 */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <limits.h>

#define RUN_ID_MAX 64
#define STATE_IN_HOME ".local/state/postern"
#define STATE_PLACEHOLDER_KEY "placeholder.key"
#define STATE_RUN_INDEX "runs"
#define STATE_RUN_INDEX_OLD "runs.old"
/* At this size the index replaces the old index, and a new one begins. */
#define STATE_RUN_INDEX_MAX (1024 * 1024)

/* $XDG_STATE_HOME/postern, else in the home directory; for root, never another user's. May not
 * exist. */
MUST_USE bool state_dir_path(char path[PATH_MAX], struct error *error);
/* The path of `name` in the state directory. */
MUST_USE bool state_path(const char *name, char path[PATH_MAX], struct error *error);
/* Makes the directory, with mode 0700, and gives the path for a run's default log. */
MUST_USE bool state_new_log(const char *id, char path[PATH_MAX], struct error *error);

struct run_note {
    char id[RUN_ID_MAX + 1];
    char log[PATH_MAX];
};

/* Makes this run the latest, and adds it to the index. `log` is NULL unless it is a regular file.
 */
MUST_USE bool state_note_run(const char *name, const char *id, json_t *labels, const char *log,
                             struct error *error);
/* Fails with ENOENT if no run is on record. */
MUST_USE bool state_find_latest(struct run_note *run, struct error *error);

/*
 * Keeps `postern prune` from removing a default log or a stored policy until it is unlocked or this
 * process ends, and sets its modification time. Uses no descriptor. NULL on failure, as when the
 * file does not exist.
 */
MUST_USE void *state_lock_file(const char *path);
/* Takes NULL. */
void state_unlock_file(void *lock);
