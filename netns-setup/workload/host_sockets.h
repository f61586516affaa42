/*
 * The host's Unix sockets. A socket with a path is reachable from any network namespace, and
 * resolvers, container engines, D-Bus and agents would all bypass the policy. This module finds the
 * sockets to mask, and keeps those that --socket passes to the command.
 */
#pragma once

#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/paths.h"

#include <sys/stat.h>

struct host_sockets {
    struct path_list dirs; /* real paths of the usual socket folders, except /run */
    struct path_list files;
};

/* `listing` is the host's /proc/net/unix, and `home` the workload's. */
MUST_USE bool host_sockets_find(struct host_sockets *sockets, int listing, const char *home,
                                const struct mount_table *table, struct error *error);
void host_sockets_free(struct host_sockets *sockets);

/* Whether `address`, such as a variable's value, names one of the sockets in `passed`. */
bool host_sockets_names_passed(const char *const *passed, struct text address);
/*
 * The kernel does not report a refused connection, so this guesses from the command line. Returns
 * the path, from malloc, of a socket that the command seems to use and is not passed; or NULL.
 */
MUST_USE char *host_sockets_guess_needed(char *const *argv, const char *const *passed);

#define PASSED_SOCKETS_MAX 64

struct passed_sockets {
    /* Each socket is listed twice: by its real path, and by the path that the user gave. */
    struct path_list paths;
    struct {
        struct stat file;
        int copy;
    } clones[2 * PASSED_SOCKETS_MAX];
};

/* Clones a mount of each socket. Call before masking. A socket inside `hidden` is an error. */
MUST_USE bool host_sockets_clone_passed(struct passed_sockets *sockets, const char *const *paths,
                                        const struct path_list *hidden, struct error *error);
bool host_sockets_passed_include(const struct passed_sockets *sockets, const char *path);
/* Call after masking. Mounts the sockets that were hidden, and closes the clones. */
MUST_USE bool host_sockets_mount_passed(struct passed_sockets *sockets, struct error *error);
