/* Turns a run's settings into the workload's protected paths, environment and files. */
#pragma once

#include "certs/trust.h"
#include "netns-setup/workload/workload.h"
#include "supervisor/files/files.h"
#include "supervisor/run/run.h"

struct launch_hooks {
    workload_ended *ended;
    bool (*may_stop)(void *owner);
    void (*hint)(void *owner, const char *text);
    void *owner;
};

/*
 * Prepares the run's files, and forks the workload's init. `log` is NULL unless the log is a file.
 * Reads no secret. Call files_finish on *files in every case, after workload_free.
 */
MUST_USE struct workload *launch_prepare(const struct run_settings *settings,
                                         const struct supervisor *supervisor, const char *log,
                                         const char *id, struct files **files,
                                         struct launch_hooks hooks, struct error *error);
/* Lets the command run. `trust` is NULL if the host's trust bundle needs no change. */
MUST_USE bool launch_start(struct workload *workload, const struct run_settings *settings,
                           struct sandbox *sandbox, const struct trust *trust, struct error *error);
