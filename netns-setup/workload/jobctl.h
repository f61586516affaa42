/* The supervisor's part in job control: to whoever started it, it stands for the command. */
#pragma once

#include "netns-setup/workload/init_msg.h"

#include <signal.h>

struct mirror {
    int signals; /* readable when mirror_pass_signals has work */
    int init;    /* borrowed */
    sigset_t former_mask;
    unsigned continues; /* SIGCONTs passed on so far */
    bool asked_to_stop;
    bool foreground; /* of the terminal, when last started or continued */
};

/* Blocks every signal, so that a child forked next has them blocked, and misses none. */
MUST_USE bool mirror_open(struct mirror *mirror, struct error *error);
/* After the fork: unblocks again all but those that are passed on to `init`. */
void mirror_begin(struct mirror *mirror, int init);
void mirror_pass_signals(struct mirror *mirror);
/* The command has stopped: should this process too? */
bool mirror_stop_is_due(struct mirror *mirror, const struct message *stopped);
/* Returns once either has been continued. */
void mirror_stop(struct mirror *mirror, const struct message *stopped);
/* Takes the terminal back from a process group of the workload's, now that it is dead. */
void mirror_reclaim_terminal(const struct mirror *mirror);
void mirror_close(struct mirror *mirror);
