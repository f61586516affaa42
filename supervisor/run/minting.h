/*
 * Makes a run's CA in a short-lived process. Starting OpenSSL takes about as long as making the
 * namespaces and the gateway, so the two are done side by side.
 */
#pragma once

#include "certs/authority.h"

#include <sys/types.h>

/* Start it zeroed. */
struct minting {
    pid_t pid; /* 0 unless one is under way */
    int fd;
};

/* Cannot fail: without a process, minting_finish does the work itself. */
void minting_begin(struct minting *minting);
/* Only from here on is the key in this process's memory. NULL on failure. */
MUST_USE struct authority *minting_finish(struct minting *minting, struct error *error);
void minting_close(struct minting *minting);
