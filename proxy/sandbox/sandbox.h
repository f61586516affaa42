/* A sandbox as its worker knows it. Nothing in here is shared with another sandbox but rules. */
#pragma once

#include "base/subnet.h"
#include "ipc/channel.h"
#include "monitor/dns_cache.h"
#include "proxy/flow/conn.h"
#include "proxy/log/log_limit.h"
#include "proxy/sandbox/layers.h"
#include "rules/policy.h"

#define SANDBOX_ID_MAX 64

struct sandbox {
    struct worker *worker;
    json_int_t handle;
    char id[SANDBOX_ID_MAX + 1];
    struct subnet plan;
    struct ledger *ledger;
    struct scribe scribe;

    struct layers layers;
    const struct policy *policy; /* layers.policy; a verdict's rule lasts until it is swapped */
    struct policy_limits limits;
    struct http_shared *http;

    struct stand_ins *stand_ins;
    struct dns_attempts *dns_attempts;
    struct dns_cache pins;
    struct address_range *clients; /* who may use an explicit listener; loopback if none */
    size_t client_count;

    struct list listeners, flows, questions;
    struct socket_count sockets;
    size_t question_count;
    struct bucket arrivals;

    struct lane lane;
    struct task task;
    json_int_t drain_ticket;
    bool notices, cut, draining;
    bool gone; /* its workload has exited: deliver what it sent, and wait for no answer */
};

/* From an `add` message, whose descriptors it takes. NULL on failure. */
MUST_USE struct sandbox *sandbox_new(struct worker *worker, struct channel_message *message,
                                     struct error *error);
void sandbox_free(struct sandbox *sandbox);

/*
 * From the `layers` and `secrets` of a message. Ends the flows that the new
 * policy does not allow.
 */
MUST_USE bool sandbox_set_policy(struct sandbox *sandbox, const json_t *body, const int *blobs,
                                 size_t blob_count, struct error *error);
void sandbox_cut(struct sandbox *sandbox);
/* A cut by cut_on. Safe from within a flow: nothing more passes, and the flows end soon after. */
void sandbox_auto_cut(struct sandbox *sandbox, enum reason reason);
void sandbox_resume(struct sandbox *sandbox);
/* Answers `ticket`, unless it is 0, when the last flow has ended. */
void sandbox_drain(struct sandbox *sandbox, bool gone, json_int_t ticket);
