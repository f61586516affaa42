/*
 * Makes or loads the CA in a short-lived process. The supervisor needs only its text, and starting
 * OpenSSL here would cost milliseconds that can go to other work, and a megabyte for good.
 */
#pragma once

#include "certs/ca.h"

#include <sys/types.h>

/* Must be safe to repeat: if it fails in the other process, it runs here, to say why. */
typedef struct ca *authority_source(const char *folder, struct error *error);

/* Start it zeroed. */
struct ca_helper {
    authority_source *source; /* set once it has begun */
    const char *folder;
    pid_t pid; /* 0 unless a process is under way */
    int fd;
};

/* `folder` must last until the ca_helper is finished. */
void ca_helper_begin(struct ca_helper *ca_helper, authority_source *source, const char *folder);
/* Only from here on is the key in this process's memory. NULL on failure. */
MUST_USE struct ca *ca_helper_finish(struct ca_helper *ca_helper, struct error *error);
/* Waits for the process, if there is one, and returns whether it did all its work. */
bool ca_helper_close(struct ca_helper *ca_helper);
