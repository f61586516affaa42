/*
 * Finds the process that holds a socket, for a monitor or for a held SYN. The searches run off the
 * loop, in batches, and within a budget of CPU time. Beyond that the answer is that no process was
 * found.
 */
#pragma once

#include "supervisor/host/socket_owner.h"
#include "supervisor/job_queue.h"

struct sandbox;

/* A zeroed search is idle. */
struct process_search {
    struct job job;
    struct buffer waiting; /* an array of struct process_command */
    struct socket_owners owners;
    ev_timer close;   /* closes `owners`, which would keep an abandoned namespace alive */
    uint64_t paid_us; /* when the budget will have refilled for the CPU time used so far */
};

enum programs_mode process_search_mode(const struct sandbox *sandbox);
void process_search_add(struct sandbox *sandbox, const struct client_socket *socket);
/* Call it when the sandbox is freed. */
void process_search_free(struct sandbox *sandbox);
