/*
 * What a monitor holds: the log, the host's network, and for each of its sandboxes a policy, a
 * ledger and perhaps a channel to a proxy. The monitor treats every proxy as an attacker's.
 */
#pragma once

#include "base/subnet.h"
#include "ipc/fake_ip.h"
#include "ipc/proxy_request.h"
#include "monitor/asking.h"
#include "monitor/dns_cache.h"
#include "monitor/held_requests.h"
#include "monitor/programs.h"
#include "monitor/sandbox_log.h"
#include "monitor/socket_watch.h"
#include "rules/policy.h"

struct monitor {
    struct scheduler scheduler;
    struct channel *supervisor; /* NULL once it has gone */
    struct monitor_status *status;
    struct log_writer log;
    const char *log_trouble; /* as last reported */
    struct host_net network;
    struct socket_watcher sockets;
    struct hashmap sandboxes; /* by handle */
    struct list changed;      /* sandboxes with replies to send or a ledger to save */
    struct list with_proxy;
    ev_timer save_traffic;
    struct list acks; /* commands that are done but for the log */
    size_t dialers_active, dialers_max;
    uint64_t last_wait;
};

struct monitor_sandbox {
    struct monitor *monitor;
    uint64_t handle;
    struct policy *policy;
    struct address_range subnet;
    uint16_t host_ports[HOST_PORTS_MAX];
    bool cut, wants_hints;

    struct sandbox_log log;
    struct task log_window;
    int ledger_fd;
    struct ledger *saved_ledger;
    struct traffic_counters *traffic;
    uint64_t traffic_lost; /* how much of traffic->lost has been logged */

    struct fake_ips fake_ips;
    struct dns_cache dns_cache;
    struct dns_attempts *dns_attempts;
    struct programs programs;
    struct held_requests held;

    struct channel *proxy; /* NULL while there is none */
    struct list calls;
    size_t replies_owed;
    struct hashmap dialers; /* by call id */
    struct list waiting_dialers;
    size_t dialers_active;
    struct asking asking;

    struct list changed_link, proxy_link;
};

/* Work for a proxy that ends in a reply. It is the first member of each kind of call. */
struct proxy_call {
    struct list link;
    struct monitor_sandbox *sandbox;
    uint32_t id;
    struct client_socket socket; /* for the record of a look-up that the call makes */
    struct task task;
    struct log_wait log_wait;
    /* Ends the call early, as its proxy has gone. */
    void (*abandon)(struct proxy_call *call);
};

void proxy_call_begin(struct proxy_call *call, struct monitor_sandbox *sandbox, uint32_t id,
                      void (*run)(struct task *), void (*abandon)(struct proxy_call *));
/* Frees the call. */
void proxy_call_end(struct proxy_call *call);

/* Sends the one reply to call `reply->id`. `fd` is borrowed, and may be -1. */
void monitor_reply(struct monitor_sandbox *sandbox, struct monitor_reply *reply, int fd);
/* Closes the channel. With a `fault`, has the supervisor kill the proxy. */
void monitor_drop_proxy(struct monitor_sandbox *sandbox, const char *fault);

/*
 * Turns a decision that passes into a denial if the sandbox is cut, or the log will take no record
 * of it. Returns whether it still passes.
 */
bool monitor_admit(struct monitor_sandbox *sandbox, struct log_decision *decision);
/*
 * Logs a decision, and does all that follows from one: totals, the hint and cut_on. Returns whether
 * it passes and its record is queued. What it allows must also wait for log_await_written.
 */
bool monitor_log_decision(struct monitor_sandbox *sandbox, const struct log_decision *judged);
/* For the user of `postern run`. */
void monitor_warn(struct monitor_sandbox *sandbox, const char *key, const char *text);

void monitor_report(struct monitor *monitor, struct ipc_report report);
/* Has the ledger saved, and queued replies sent, at the end of this round. */
void monitor_note_change(struct monitor_sandbox *sandbox);
/* Bracket whatever a disk can block, so that the supervisor can tell why the monitor is silent. */
void monitor_begin_writing(struct monitor *monitor);
void monitor_end_writing(struct monitor *monitor);
