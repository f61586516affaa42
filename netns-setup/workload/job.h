/* The supervisor's part in job control: to whoever started it, it stands for the command. */
#pragma once

#include "netns-setup/workload/message.h"

#include <signal.h>

struct job {
    int signals; /* readable when job_pass_signals has work */
    int init;    /* borrowed */
    sigset_t former_mask;
    unsigned continues; /* SIGCONTs passed on so far */
    bool asked_to_stop;
    bool foreground; /* of the terminal, when last started or continued */
};

/* Blocks every signal, so that a child forked next has them blocked, and misses none. */
MUST_USE bool job_open(struct job *job, struct error *error);
/* After the fork: unblocks again all but those that are passed on to `init`. */
void job_begin(struct job *job, int init);
void job_pass_signals(struct job *job);
/* Stops this process too, if that is due. Returns once either has been continued. */
void job_mirror_stop(struct job *job, const struct message *stopped);
/* Takes the terminal back from a process group of the workload's, now that it is dead. */
void job_reclaim_terminal(const struct job *job);
void job_close(struct job *job);
