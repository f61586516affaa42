/* The supervisor's part in job control: to whoever started it, it stands for the command. */
#pragma once

#include "netns-setup/workload/init.h"

#include <signal.h>

struct jobctl {
    int signals; /* readable when jobctl_pass_signals has work */
    int init;    /* borrowed */
    sigset_t saved_mask;
    unsigned continues; /* SIGCONTs passed on so far */
    bool asked_to_stop;
    bool foreground; /* of the terminal, when last started or continued */
};

/* Blocks every signal, so that a child forked next has them blocked, and misses none. */
MUST_USE bool jobctl_open(struct jobctl *jobctl, struct error *error);
/* After the fork: unblocks again all but those that are passed on to `init`. */
void jobctl_begin(struct jobctl *jobctl, int init);
void jobctl_pass_signals(struct jobctl *jobctl);
/* The command has stopped: should this process too? */
bool jobctl_stop_is_due(struct jobctl *jobctl, const struct init_msg *stopped);
/* Returns once either has been continued. */
void jobctl_stop(struct jobctl *jobctl, const struct init_msg *stopped);
/* Takes the terminal back from a process group of the workload's, now that it is dead. */
void jobctl_reclaim_terminal(const struct jobctl *jobctl);
void jobctl_close(struct jobctl *jobctl);
