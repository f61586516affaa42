/* The host's sockets that --socket lets through. */
#pragma once

#include "netns-setup/workload/paths.h"

#include <sys/stat.h>

#define PASSED_SOCKETS_MAX 64

struct passed_sockets {
    /* Each is here twice: by its real path, and as it was spelled. */
    struct paths paths;
    struct {
        struct stat file;
        int copy;
    } held[2 * PASSED_SOCKETS_MAX];
};

/* Takes hold of them before anything is covered. None may lie in `hidden`. */
MUST_USE bool passed_sockets_take(struct passed_sockets *sockets, const char *const *paths,
                                  const struct paths *hidden, struct error *error);
bool passed_sockets_include(const struct passed_sockets *sockets, const char *path);
/* Puts back those that have been covered since, and lets go of all. Only `paths` stays valid. */
MUST_USE bool passed_sockets_restore(struct passed_sockets *sockets, struct error *error);
