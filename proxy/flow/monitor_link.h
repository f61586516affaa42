/* A proxy's end of its channel to the monitor. Requests are sent together, once a round. */
#pragma once

#include "base/hashmap.h"
#include "base/task.h"
#include "ipc/proxy_request.h"

struct monitor_link {
    struct channel *channel;
    struct hashmap calls; /* by id */
    uint32_t last_id;
    size_t replies_owed; /* also to calls that were cancelled */
    bool is_urgent;
    ev_timer flush;
    struct ev_loop *loop;
    /* The policy's cut_on has cut the sandbox; or else the monitor has gone. */
    void (*on_stop)(struct monitor_link *link, bool cut);
};

/* Zero it but for `owner`, which is scheduled when the reply has come. */
struct monitor_call {
    struct task *owner;
    enum {
        CALL_IDLE,
        CALL_PENDING,
        CALL_ANSWERED,
    } state;
    /* Its `error` is a constant. Its `detail` and `records` last until monitor_call_end. */
    struct monitor_reply reply;
    bool has_socket;
    int socket;
    char *storage;
    struct monitor_link *link;
};

/* Owns `fd`. */
MUST_USE bool monitor_link_open(struct monitor_link *link, struct ev_loop *loop, int fd,
                                void (*on_stop)(struct monitor_link *, bool));
/* Call after every round. Records that nothing waits for are held a moment, to go with others. */
void monitor_link_flush(struct monitor_link *link);
/* Gives the monitor a bounded time to take what is left. */
void monitor_link_close(struct monitor_link *link);

/* For a request that has no reply. Fails if the monitor is far behind, or memory is short. */
MUST_USE bool monitor_send(struct monitor_link *link, struct proxy_request *request);
/*
 * Ends any earlier use of `call`. A request with an id keeps it. If the request cannot be sent,
 * returns false, and the call is answered with a denial.
 */
bool monitor_call(struct monitor_link *link, struct monitor_call *call,
                  struct proxy_request *request);
/* Ignores a reply that is still to come, and frees what one has brought. */
void monitor_call_end(struct monitor_call *call);
