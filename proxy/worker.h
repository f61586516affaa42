/* One worker process: what all of its sandboxes share. */
#pragma once

#include "base/hashmap.h"
#include "ipc/channel.h"
#include "monitor/host_net.h"
#include "proxy/flow/conn.h"
#include "proxy/flow/pipes.h"
#include "proxy/log/log_queue.h"
#include "proxy/tls/tls_contexts.h"

struct worker {
    struct turn turn;
    struct channel *channel; /* NULL once the supervisor has gone */
    struct journal journal;
    struct hashmap sandboxes; /* by handle */
    struct hashmap layers;    /* by SHA-256 */
    struct network network;
    struct worker_trust trust;
    struct pipes pipes;
    struct socket_count sockets;
    size_t sockets_max;
    int spare_fd; /* given up for a moment to turn a connection away when there are no others */
    bool failed;
};

/* Says why, and ends the worker after this turn. The supervisor starts another. */
void worker_give_up(struct worker *worker, const char *why);
/* Sends `body` to the supervisor, and takes it. */
void worker_tell(struct worker *worker, json_t *body);
/* Answers a message that had a ticket; `error` is NULL for success. */
void worker_done(struct worker *worker, json_int_t ticket, const char *error);
