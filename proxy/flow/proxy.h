/* The state of a proxy process, which serves one sandbox, and the limits that it keeps to. */
#pragma once

#include "base/token_bucket.h"
#include "ipc/fake_ip.h"
#include "ipc/shared_state.h"
#include "proxy/flow/memory.h"
#include "proxy/flow/monitor_link.h"
#include "proxy/flow/pipes.h"
#include "proxy/flow/tls_contexts.h"
#include "rules/policy.h"

struct proxy {
    struct scheduler scheduler;
    struct channel *supervisor;
    struct monitor_link monitor;

    struct policy *policy; /* a verdict's rule lasts until the policy is replaced */
    struct policy_limits limits;
    struct traffic_counters *traffic;
    struct token_bucket arrivals;
    struct memory_use memory;

    struct subnet subnet;
    struct fake_ips fake_ips;
    struct buffer clients; /* an array of ranges that may use an explicit listener */
    struct tls_contexts tls;
    struct http_shared *http;
    struct pipes pipes;
    struct list listeners, flows, dns_queries;
    size_t dns_query_count;

    /* Runs when the last flow has ended, when `quiet` passes, and when `stop` does. */
    struct task housekeeping;
    struct deadline quiet, stop;
    bool is_quiet; /* `quiet` has passed since the last traffic */
    bool cut, draining;
    bool workload_gone; /* deliver what the sandbox sent, and wait for no answer */
};

enum direction {
    UPLOAD, /* out of the sandbox */
    DOWNLOAD,
};

/*
 * Before any new work. Returns `verdict`, or a denial with *detail if the sandbox is cut or has
 * used up its bytes or its memory. The monitor checks the log's limits.
 */
MUST_USE struct verdict proxy_admit(struct proxy *proxy, struct verdict verdict,
                                    const char **detail);
/* For a connection that has just arrived, and is counted as open: NULL, or which limit it passes.
 */
const char *proxy_arrival_limit(struct proxy *proxy);
/* How many more bytes may go that way, and the detail of a denial for lack of them. */
uint64_t proxy_bytes_left(const struct proxy *proxy, enum direction direction);
const char *proxy_bytes_detail(enum direction direction);

/* Has the monitor log a decision. With a `call`, its owner learns the outcome. */
void proxy_log(struct proxy *proxy, const struct log_decision *decision, struct monitor_call *call);
/* For the user of `postern run`. One warning is shown for each `key`. */
void proxy_warn(struct proxy *proxy, const char *key, const char *text);
/* Releases no more bytes, and has the process exit. Safe from within a flow. */
void proxy_cut(struct proxy *proxy);
void proxy_note_traffic(struct proxy *proxy);
