/* The state of a run, and its set-up. run.c waits for the run's end, and frees the state. */
#pragma once

#include "certs/trust.h"
#include "supervisor/ca_helper.h"
#include "supervisor/control/api.h"
#include "supervisor/run/run.h"

struct run {
    struct run_settings *settings;
    char name[SANDBOX_NAME_MAX + 1]; /* empty unless the flags or the policy give one */
    struct supervisor supervisor;
    uint64_t began_us;
    char id[SANDBOX_ID_LENGTH + 1];
    struct path log, archive;
    void *log_lock; /* on a default log, from state_lock_file */
    struct learn_target *learn_target;
    struct files *files;
    struct workload *workload;
    struct sandbox *sandbox;
    struct publisher *publisher;
    struct hints *hints;
    struct control control;
    struct ca_helper ca_helper;
    struct trust trust;
    bool started, timed_out;
    struct waitgroup drain;

    unsigned workload_alive;
    int status;
    struct error failure; /* why the command could not be run; empty if it could */
    struct ledger totals;
};

/*
 * Does all of the set-up, up to starting the command. On failure, whatever was made is left in
 * `run`.
 */
MUST_USE bool setup_before_start(struct run *run, struct error *error);
/* The set-up that can wait until the command has started. */
void setup_after_start(struct run *run);
/* NULL unless the log is a regular file. */
const char *run_log_file(const struct run *run);
