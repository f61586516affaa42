/*
 * A Unix socket with a path is reached through the filesystem, whatever the network namespace,
 * and many lead out: resolvers, container engines, D-Bus, agents. This finds them to be covered.
 */
#pragma once

#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/paths.h"

#include <sys/stat.h>

struct host_sockets {
    struct path_list dirs; /* where sockets usually are, /run apart; real paths */
    struct path_list files;
};

/* `listing` is the host's /proc/net/unix, and `home` the workload's. */
MUST_USE bool host_sockets_find(struct host_sockets *sockets, int listing, const char *home,
                                const struct mount_table *table, struct error *error);
void host_sockets_free(struct host_sockets *sockets);

/* Whether `address`, such as a variable's value, names one of the sockets in `passed`. */
bool host_sockets_names_passed(const char *const *passed, struct text address);
/*
 * The kernel does not report a refused connection, so this goes by the command line. Returns the
 * path, from malloc, of a socket that is not passed and that the command seems to use; or NULL.
 */
MUST_USE char *host_sockets_guess_needed(char *const *argv, const char *const *passed);

#define PASSED_SOCKETS_MAX 64

struct passed_sockets {
    /* Each is here twice: by its real path, and as it was spelled. */
    struct path_list paths;
    struct {
        struct stat file;
        int copy;
    } clones[2 * PASSED_SOCKETS_MAX];
};

/* Takes hold of them before anything is covered. None may lie in `hidden`. */
MUST_USE bool host_sockets_clone_passed(struct passed_sockets *sockets, const char *const *paths,
                                        const struct path_list *hidden, struct error *error);
bool host_sockets_passed_include(const struct passed_sockets *sockets, const char *path);
/* Puts back those that have been covered since, and lets go of all. Only `paths` stays valid. */
MUST_USE bool host_sockets_mount_passed(struct passed_sockets *sockets, struct error *error);
