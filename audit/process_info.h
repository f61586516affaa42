/* Which process made a connection or a look-up. A process chooses its name: this is evidence only.
 */
#pragma once

#include "base/address.h"
#include "base/buffer.h"

#define PROCESS_NAME_MAX 31
#define PROCESS_PARENTS_MAX 7

struct record;

/* A socket in the sandbox. It has no padding, so it can be compared and hashed as memory. */
struct client_socket {
    uint64_t serial; /* a flow's or a query's id, which tells apart the users of one port */
    uint16_t from_port, to_port;
    struct address from, to;
    uint16_t protocol; /* IPPROTO_TCP or IPPROTO_UDP; 0 for no socket */
};

struct process_info {
    uint32_t pid;      /* as the process sees it; 0 if no process was found */
    uint32_t host_pid; /* as Postern sees it */
    /* Its name and then its parents', nearest first, between spaces. Printable ASCII. */
    char names[(1 + PROCESS_PARENTS_MAX) * (PROCESS_NAME_MAX + 1)];
};

/* Appends a name, with "?" for each byte that it cannot hold. False if there are enough. */
bool process_add_name(struct process_info *process, struct text name);
/* "node, started by sh, started by npm", for `names` as in process_info. */
void process_describe(struct text names, struct buffer *out);
/* The same names as a JSON array. */
void process_names_json(struct text names, struct buffer *out);
/* `program`, `pid`, `host_pid` and `parents`. Takes NULL. */
void record_add_process(struct record *record, const struct process_info *process);
