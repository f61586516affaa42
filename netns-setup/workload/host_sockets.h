/*
 * A Unix socket with a path is reached through the filesystem, whatever the network namespace,
 * and many lead out: resolvers, container engines, D-Bus, agents. This finds them to be covered.
 */
#pragma once

#include "netns-setup/workload/mount_table.h"

struct host_sockets {
    struct paths folders; /* where sockets usually are, /run apart; real paths */
    struct paths files;
};

/* `listing` is the host's /proc/net/unix, and `home` the workload's. */
MUST_USE bool host_sockets_find(struct host_sockets *sockets, int listing, const char *home,
                                const struct mount_table *table, struct error *error);
void host_sockets_free(struct host_sockets *sockets);

/* Whether `address`, such as a variable's value, names one of the sockets in `passed`. */
bool host_sockets_is_passed(const char *const *passed, struct text address);
/*
 * The kernel does not report a refused connection, so this goes by the command line. Returns the
 * path, from malloc, of a socket that is not passed and that the command seems to use; or NULL.
 */
MUST_USE char *host_sockets_guess_needed(char *const *argv, const char *const *passed);
