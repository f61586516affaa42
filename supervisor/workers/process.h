/* Starting and ending a worker's process. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* The hidden command that a re-executed worker runs. */
#define WORKER_COMMAND "worker"

struct worker_process {
    pid_t pid;
    int pidfd;   /* readable once it has ended */
    int channel; /* the supervisor's end */
};

/*
 * Forks without exec, which saves loading the libraries again. The worker gets a copy of this
 * process's memory, less the environment: call it before reading any secret or key.
 */
MUST_USE bool worker_process_fork(struct worker_process *process, struct error *error);
/* Executes this very program afresh, so that the worker inherits nothing. */
MUST_USE bool worker_process_spawn(struct worker_process *process, struct error *error);
/* What WORKER_COMMAND does. Returns an exit status. */
int worker_process_main(void);

/* Gives it so long to end by itself, kills it otherwise, and returns its wait status. */
int worker_process_reap(struct worker_process *process, int grace_ms);
