/* Job control. The supervisor forwards signals to the command, and stops when the command stops. */
#pragma once

#include "netns-setup/workload/init.h"

#include <signal.h>

struct jobctl {
    int signals; /* readable when jobctl_pass_signals has work */
    int init;    /* borrowed */
    sigset_t saved_mask;
    unsigned continues; /* SIGCONTs passed on so far */
    bool asked_to_stop;
    bool foreground; /* whether the job had the terminal when last started or continued */
};

/* Blocks every signal, so that a child forked next has them blocked, and misses none. */
MUST_USE bool jobctl_open(struct jobctl *jobctl, struct error *error);
/* Call after the fork. Restores the signal mask, but keeps the forwarded signals blocked. */
void jobctl_begin(struct jobctl *jobctl, int init);
void jobctl_pass_signals(struct jobctl *jobctl);
/* Given that the command has stopped, returns whether the supervisor should stop too. */
bool jobctl_stop_is_due(struct jobctl *jobctl, const struct init_msg *stopped);
/* Stops the supervisor. Returns when the supervisor or the command has been continued. */
void jobctl_stop(struct jobctl *jobctl, const struct init_msg *stopped);
/* Makes our process group the foreground group again, if the current one has no process left. */
void jobctl_reclaim_terminal(const struct jobctl *jobctl);
void jobctl_close(struct jobctl *jobctl);
