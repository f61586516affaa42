/*
 * One connection from the sandbox. This module alone sets a flow's verdict, has it logged, obtains
 * sockets to origins, and releases bytes. What reads and writes the bytes is the flow's stage:
 *
 *   forward proxy -> sniff -> tunnel
 *                          -> HTTP session, in clear or inspected
 *
 * Every flow that names a destination gets a `connect` record before any of its bytes leave, and
 * a `redial` record for each further dial. A flow that passed ends with a `close` record.
 */
#pragma once

#include "proxy/flow/proxy.h"
#include "rules/gates.h"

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
    /* Does a new policy let it go on? NULL if the stage will ask the policy again in any case. */
    bool (*rejudge)(struct flow *flow);
    /* The step checks the deadline itself. Otherwise the deadline ends the flow. */
    bool checks_deadline;
};

/* What a flow's records say about it, beside its destination and verdict. */
struct flow_notes {
    const char *via;
    bool inspected, ech;
    struct address client;       /* of the explicit proxy, if it is refused */
    struct client_socket socket; /* of a client in the sandbox */
};

/* Owns `fd`, also when it fails. The caller must enter a stage or end the flow. */
MUST_USE struct flow *flow_new(struct proxy *proxy, int fd);
/* Releases the previous stage, and returns the new one's zeroed state. NULL ends the flow. */
void *flow_enter(struct flow *flow, const struct flow_ops *stage, size_t size, double seconds);

struct proxy *flow_proxy(const struct flow *flow);
struct conn *flow_client(struct flow *flow);
struct task *flow_task(struct flow *flow);
struct deadline *flow_deadline(struct flow *flow);
void *flow_stage_state(const struct flow *flow);
struct flow_notes *flow_notes(struct flow *flow);
uint64_t flow_id(const struct flow *flow);
/* Its host is empty until it is known. */
const struct destination *flow_to(const struct flow *flow);
struct verdict flow_verdict(const struct flow *flow);
/* An SNI or Host that the client gave and that is not the flow's host, or NULL. */
const char *flow_claimed_host(const struct flow *flow);
MUST_USE bool flow_claim_host(struct flow *flow, struct text name);

/* Verdicts. Until one of these gives another, a flow's verdict is a denial. */

void flow_set_destination(struct flow *flow, const struct host *host, uint16_t port);
/* Judges it before the client has spoken, as the likeliest protocol. */
MUST_USE enum gates_route flow_route(struct flow *flow);
struct verdict flow_judge(struct flow *flow, enum protocol protocol);
/* For --host-port and --publish, which the operator's flags allow and no rule does. */
void flow_allow_loopback(struct flow *flow, uint16_t port, enum reason reason);
bool flow_is_loopback(const struct flow *flow);
/* After a change of policy: do its destination and claimed host still pass? */
MUST_USE bool flow_rejudge(struct flow *flow);
/* Ends this flow in the log and forgets its host, for a forward proxy client's next one. */
void flow_restart(struct flow *flow);

/* Asking a person. `request` is NULL where the connection itself needs the yes. */

#define ASK_CLIENT_LEFT "the client left before a person answered"

enum ask_state {
    ASK_WAITING,
    ASK_REFUSED,     /* `call->reply` has the denial and its detail */
    ASK_APPROVED,    /* for a connection, the flow's verdict now passes */
    ASK_JUDGE_AGAIN, /* the policy has changed */
};

/* The proxy's policy, with the yes that the connection has had, if any. */
const struct policy *flow_policy(const struct flow *flow);
/* Is `verdict` a denial of that attempt that a yes would turn into a pass? */
bool flow_needs_yes(const struct flow *flow, struct verdict verdict,
                    const struct request_info *request);
/* Then call flow_await_answer from the flow's task, and at last flow_stop_asking. */
void flow_ask(struct flow *flow, struct monitor_call *call, const struct request_info *request);
MUST_USE enum ask_state flow_await_answer(struct flow *flow, struct monitor_call *call,
                                          const struct request_info *request);
void flow_stop_asking(struct flow *flow, struct monitor_call *call);

/* Records. */

/* The flow's `connect` record as things stand. */
struct log_decision flow_record(const struct flow *flow);
/* Sets a denial as the verdict, and logs it. Also for a flow that had passed. */
void flow_deny(struct flow *flow, struct verdict verdict, const char *detail);
/* Logs that it passed but failed, before any dial could say so. */
void flow_log_error(struct flow *flow, const char *error, const char *detail);
/*
 * Logs a record about one of its requests, after a `connect` record if it has none. For a request
 * that is to be sent, `call` brings the monitor's verdict. Otherwise `call` is NULL, and the client
 * is sent nothing until the monitor has the record.
 */
void flow_log_request(struct flow *flow, const struct log_decision *decision,
                      struct monitor_call *call);
/* For a client that named no valid destination. */
void flow_log_malformed(struct flow *flow, const struct log_decision *decision);

/* Dials. The monitor makes the connection, and writes the `connect` record. */

enum dial_state {
    DIAL_FAILED, /* with a denial, or with an error */
    DIAL_BUSY,
    DIAL_DONE,
};

/* `flow`'s verdict passes. NULL for want of memory. `for_request` leaves the hint to a request. */
MUST_USE struct dial *dial_new(struct flow *flow, enum dial_purpose purpose, bool for_request);
/* For --publish: logs a connection that the supervisor has made. Owns `fd`. */
MUST_USE struct dial *dial_adopt(struct flow *flow, int fd);
/*
 * Call from the flow's task until it is not DIAL_BUSY. On DIAL_DONE, `conn` is open. For plain HTTP
 * through a parent proxy it has no socket yet: call dial_send_line, and then this again.
 */
MUST_USE enum dial_state dial_step(struct dial *dial, struct conn *conn);
void dial_send_line(struct dial *dial, struct text method, struct text target);
/* Its `detail` lasts as the dial does. */
const struct monitor_reply *dial_outcome(const struct dial *dial);
void dial_free(struct dial *dial);
/* Does the present policy allow the address that a dial reached? */
MUST_USE struct verdict flow_vet(const struct flow *flow, const struct monitor_reply *outcome);

/*
 * Must be called for bytes before they are forwarded, either way. The log has the flow's record, or
 * the process ends. If the bytes may not pass, logs why and returns false.
 */
MUST_USE bool flow_release_bytes(struct flow *flow, enum direction direction, size_t count);

/* The ways to end. After any of them the caller must not touch the flow or its stage's state. */

void flow_close(struct flow *flow, const char *why);
/* Both peers see a reset. */
void flow_abort(struct flow *flow, const char *why);
/* flow_deny, then flow_abort. */
void flow_refuse(struct flow *flow, struct verdict verdict, const char *detail);
void flow_refuse_memory(struct flow *flow);
/* Refuses it for a limit and closes it now, as a flood must not hold descriptors for a round. */
void flow_shed(struct flow *flow, const char *detail);
/* Sends what is queued for the client, and closes in such a way that no reset overtakes it. */
void flow_linger_close(struct flow *flow, const char *why);

/* All of a proxy's flows. */

void flows_rejudge(struct proxy *proxy);
/* Resets the flows that came from the host to this published port. */
void flows_unpublish(struct proxy *proxy, uint16_t port);
void flows_wake(struct proxy *proxy);
void flows_abort(struct proxy *proxy, const char *why);
