/*
 * Makes or loads the CA in a short-lived process. The supervisor needs only its text, and starting
 * OpenSSL here would cost milliseconds that can go to other work, and a megabyte for good.
 */
#pragma once

#include "certs/authority.h"

#include <sys/types.h>

/* Must be safe to repeat: if it fails in the other process, it runs here, to say why. */
typedef struct authority *authority_source(const char *folder, struct error *error);

/* Start it zeroed. */
struct errand {
    authority_source *source; /* set once it has begun */
    const char *folder;
    pid_t pid; /* 0 unless a process is under way */
    int fd;
};

/* `folder` must last until the errand is finished. */
void errand_begin(struct errand *errand, authority_source *source, const char *folder);
/* Only from here on is the key in this process's memory. NULL on failure. */
MUST_USE struct authority *errand_finish(struct errand *errand, struct error *error);
/* Waits for the process, if there is one, and returns whether it did all its work. */
bool errand_close(struct errand *errand);
