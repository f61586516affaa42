/*
 * Makes or loads the CA in a short-lived child. The supervisor needs only the exported CA, and
 * initialising OpenSSL itself would cost it milliseconds at start-up and a megabyte of memory.
 */
#pragma once

#include "certs/module.h"

#include <sys/types.h>

/*
 * Must be safe to call twice: if it fails in the child, the supervisor calls it again to get the
 * error message.
 */
typedef struct ca *authority_source(const struct certs_module *certs, const char *folder,
                                    struct error *error);

/* Start it zeroed. */
struct ca_helper {
    const struct certs_module *certs;
    authority_source *source; /* set by ca_helper_begin */
    const char *folder;
    pid_t pid; /* 0 unless the child is running */
    int fd;
};

/* `folder` must last until the ca_helper is finished. */
void ca_helper_begin(struct ca_helper *ca_helper, const struct certs_module *certs,
                     authority_source *source, const char *folder);
/* The CA's key is not in this process's memory before this call. NULL on failure. */
MUST_USE struct ca *ca_helper_finish(struct ca_helper *ca_helper, struct error *error);
/* Waits for the child, if there is one, and returns whether it exited with status 0. */
bool ca_helper_close(struct ca_helper *ca_helper);
