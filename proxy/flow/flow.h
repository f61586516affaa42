/*
 * One connection from a sandbox. It passes through stages, one at a time:
 *
 *   greeting (explicit proxy) -> route -> tunnel
 *                                      -> inspect -> HTTP/1 or HTTP/2 client
 *                                      -> HTTP/1 client
 *
 * and from any of them to a refusal. Every flow that names a destination gets a `connect` record,
 * before any of its bytes leave, and every flow that was let through ends with a `close` record.
 */
#pragma once

#include "proxy/log/decision.h"
#include "proxy/sandbox/quota.h"

/* For a client to say what it wants: a greeting, a hello, a handshake, or a request's head. */
#define FLOW_OPENING_SECONDS 30
/* For a connection on which nothing moves. */
#define FLOW_IDLE_SECONDS (24 * 3600)

struct flow;

struct flow_ops {
    /* Does all that can be done now. May end the flow or enter another stage, and then returns. */
    void (*step)(struct flow *flow);
    /* Frees the stage's state; NULL if free() will do. */
    void (*release)(struct flow *flow, bool reset);
    /* Does the new policy let it go on? NULL if the stage will ask the policy again in any case. */
    bool (*rejudge)(struct flow *flow);
    /* The step looks at deadline.passed itself; otherwise that ends the flow. */
    bool minds_deadline;
};

struct flow {
    struct list link;
    struct sandbox *sandbox;
    struct task task;
    struct deadline deadline;
    struct conn client;
    const struct flow_ops *stage;
    void *state;

    uint64_t id, began_us, bytes[2]; /* by enum direction */
    struct verdict verdict;
    struct destination to;  /* its host is empty until known */
    struct address address; /* where it was dialled, or was refused */
    char *seen;             /* an SNI or Host that is not the host, or NULL */
    const char *via, *parent;
    const char *why; /* it will end, once it is in a stage that only ends it */
    bool inspected, ech;
    bool logged; /* it has its connect record */
    bool passed; /* and that let it through */
};

typedef void flow_start_fn(struct flow *flow);

/* Owns `fd`, also when it fails. The caller must enter a stage or end the flow. */
MUST_USE struct flow *flow_new(struct sandbox *sandbox, int fd);
/* Releases the previous stage. `state` is from malloc, or NULL. */
void flow_enter(struct flow *flow, const struct flow_ops *stage, void *state, double seconds);
/* As flow_enter with zeroed state, which it returns. Without memory it refuses the flow. */
void *flow_enter_new(struct flow *flow, const struct flow_ops *stage, size_t size, double seconds);
void flow_rejudge(struct flow *flow);

/* For --host-port and --publish, which the operator's flags allow and no rule does. */
void flow_set_loopback_dest(struct flow *flow, uint16_t port, enum reason reason);
bool flow_is_loopback(const struct flow *flow);
/* Closes the log's account of this flow and forgets its host, for a proxy client's next one. */
void flow_restart(struct flow *flow);

/* The flow's connect record as things stand. */
struct entry flow_entry(const struct flow *flow);
/* Writes it; `error` and `detail` may be NULL. False if no bytes may follow. */
MUST_USE bool flow_log(struct flow *flow, const char *error, const char *detail);
/* Sets the verdict and logs it, also for a flow that had been let through. */
void flow_deny(struct flow *flow, struct verdict verdict, const char *detail);
/* Counts bytes that are about to be forwarded. If they may not be, logs why and returns false. */
MUST_USE bool flow_charge_bytes(struct flow *flow, enum direction direction, size_t count);

/* The ways to end. After any of them the caller must not touch the flow or its stage's state. */
void flow_close(struct flow *flow, const char *why);
/* Both peers see a reset. */
void flow_abort(struct flow *flow, const char *why);
void flow_drop(struct flow *flow);
/* As flow_abort, but in the next round, so that the log has its records before the client knows. */
void flow_reset(struct flow *flow, const char *why);
/* flow_deny, then flow_reset. */
void flow_refuse(struct flow *flow, struct verdict verdict, const char *detail);
void flow_refuse_memory(struct flow *flow);
/* Sends what is queued for the client, and closes in such a way that no reset overtakes it. */
void flow_linger_close(struct flow *flow, const char *why);
