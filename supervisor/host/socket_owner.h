/*
 * Finds the processes that hold sockets in a sandbox: sock_diag gives each socket's inode, and
 * /proc the process that has it open. Touches no shared state, so it suits a BLOCKING_SCOPE.
 */
#pragma once

#include "ipc/command.h"
#include "netns-setup/gateway/netlink.h"

#include <sys/types.h>

/* A zeroed structure is closed. While open, it keeps the namespace alive. */
struct socket_owners {
    struct mnl_socket *diag;
    char namespace[32]; /* as /proc/PID/ns/net reads */
    pid_t last_owner;   /* the first to try */
};

/* Borrows the network namespace. */
MUST_USE bool socket_owners_open(struct socket_owners *owners, int namespace, struct error *error);
void socket_owners_close(struct socket_owners *owners);
/*
 * Fills in `process` for each search whose socket and owner still exist and can be seen. Gives up
 * at `deadline_us`, by clock_monotonic_us. `count` is at most PROCESS_SEARCHES_MAX.
 */
void socket_owners_find(struct socket_owners *owners, struct process_command *searches,
                        size_t count, uint64_t deadline_us);
