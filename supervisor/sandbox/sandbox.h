/*
 * A sandbox as the supervisor knows it: a run's, an attached one or the explicit proxy. This header
 * has its lifecycle; changes.h has what can be done to it while it runs.
 *
 *   sandbox_new ─► NEW ─ sandbox_start ─► BUSY ─► RUNNING ─ sandbox_end ─► ENDING ─► freed
 *                                        ▲──────────┘ sandbox_renew
 */
#pragma once

#include "supervisor/sandbox/grant_key.h"
#include "supervisor/sandbox/nflog_pump.h"
#include "supervisor/sandbox/process_search.h"
#include "supervisor/sandbox/proxy_handle.h"
#include "supervisor/sandbox/questions.h"
#include "supervisor/sandbox/supervisor.h"

#define SANDBOX_ID_LENGTH 16
#define LABELS_MAX 32

struct sandbox;

/* Callbacks to the code that created the sandbox. Any may be NULL. */
struct sandbox_hooks {
    /* Saves its state. Called in a job of the supervisor's `saves`. */
    bool (*save)(struct sandbox *sandbox, struct error *error);
    /* A message for the user. Untrusted. */
    void (*hint)(struct sandbox *sandbox, const struct hint_report *hint);
    /*
     * The sandbox has ended, and stays listed while the hook holds `job`. If `for_good` is false, a
     * later daemon will adopt it.
     */
    void (*ended)(struct sandbox *sandbox, bool for_good, struct waitgroup *job);
    /* Adds the creator's own members to a description for the control API. */
    void (*describe)(struct sandbox *sandbox, bool in_full, json_t **description);
    /* Makes these the granted ports. On failure the earlier ones stay. */
    bool (*publish)(struct sandbox *sandbox, const struct published *ports, size_t count,
                    struct error *error);
    /* Opens its namespace, for `verify` and to find its processes. May have a BLOCKING_SCOPE. */
    int (*open_namespace)(const struct sandbox *sandbox, struct error *error);
};

enum sandbox_kind {
    SANDBOX_RUN,
    SANDBOX_ATTACHED,
    SANDBOX_PROXY,
};

struct sandbox_identity {
    char id[SANDBOX_ID_LENGTH + 1];
    json_t *labels;
};

struct sandbox {
    struct supervisor *supervisor;
    struct list link;
    unsigned references; /* the supervisor's, and one for each answer that is awaited */
    enum sandbox_kind kind;
    enum {
        SANDBOX_NEW,
        SANDBOX_BUSY,
        SANDBOX_RUNNING,
        SANDBOX_ENDING
    } phase;
    const struct sandbox_hooks *hooks;
    void *owner;

    char name[SANDBOX_NAME_MAX + 1];
    struct subnet plan;
    struct sandbox_identity identity, next_identity;
    uint64_t began_us, started_us, ending_us;
    uint64_t earlier_us; /* how long it ran under earlier daemons */
    uint64_t started_ms; /* by the wall clock */

    struct policy_stack stack;
    struct policy_layer *previous; /* its own layer before the last reload, or NULL for none */
    json_t *grants;                /* {KEY: when it expires, in milliseconds since 1970, or 0} */
    json_t *grant_deadlines; /* {KEY: the same by clock_boot_ms}; NULL before the first grant */
    ev_timer expiry;
    json_t *placeholders;                  /* {NAME: PLACEHOLDER} */
    struct renewal *renewal;               /* of its own layer's secrets, or NULL */
    json_t *last_secrets, *retired_values; /* see secret_bindings.h; both may be NULL */
    bool has_previous, cut;
    bool stopped;    /* its last record has been made */
    uid_t cut_by;    /* of the last `cut` command */
    uint64_t cut_us; /* of the last cut, also one by `cut_on`, by the monotonic clock */
    struct job save;
    struct questions questions;
    bool pod; /* the cluster's catalog chooses its own layer */

    struct gateway *gateway; /* NULL for the explicit proxy */
    struct nflog_pump refusals;
    struct proxy_handle proxy;
    struct process_search search;
    uint16_t host_ports[HOST_PORTS_MAX]; /* 0 where unused */
    struct text clients;                 /* borrowed; see struct start_command */

    uint64_t handle;
    struct monitor_handle *monitor;
    bool monitored;      /* the monitor's present process has the sandbox */
    bool resets_counts;  /* the ledger still has the counts from before `assign` */
    struct list records; /* records that the monitor has not yet confirmed */
    bool between_jobs;   /* `assign` has made the `stop` record, and not yet the `start` record */
    struct list next_records; /* made meanwhile, which follow the `start` record */
    int ledger, traffic_fd;
    struct traffic_counters *traffic;

    struct waitgroup step;     /* of starting, renewing or ending */
    struct waitgroup *waiting; /* for all the steps */
    json_t *ending;            /* fields for the `stop` record, once it is ending for good */
};

struct sandbox_spec {
    enum sandbox_kind kind;
    const char *name;
    const char *id; /* NULL for a new one */
    json_t *labels; /* retained; may be NULL */
    struct policy_layer *own;
    const struct sandbox_hooks *hooks;
    void *owner;
};

/*
 * Fails with EEXIST if the name is taken. The caller then gives the sandbox a `ledger`, and
 * listeners or a gateway.
 */
MUST_USE struct sandbox *sandbox_new(struct supervisor *supervisor, const struct sandbox_spec *spec,
                                     struct error *error);
/* The file that holds its own rules and no other sandbox's, or NULL. */
const char *sandbox_policy_file(const struct sandbox *sandbox);
/* Checks the labels and makes a new id. */
MUST_USE bool sandbox_identity_make(struct sandbox_identity *identity, const char *name,
                                    json_t *labels, struct error *error);

/*
 * Writes `event` with `fields` (taken), and lets proxies serve it once that is in the log. If
 * `job` fails, the sandbox is RUNNING all the same, with no network: end it.
 */
void sandbox_start(struct sandbox *sandbox, enum log_event event, json_t *fields,
                   struct waitgroup *job);
/* The fields of its `start` record, or NULL for want of memory. */
MUST_USE json_t *sandbox_start_fields(const struct sandbox *sandbox);
/* Ends its flows, and starts it again as `identity` (taken) with its counts at 0. */
void sandbox_renew(struct sandbox *sandbox, struct sandbox_identity identity,
                   struct waitgroup *job);
/*
 * Stops accepting connections, and holds `job` until the flows, or the sandbox itself, have ended.
 */
void sandbox_drain(struct sandbox *sandbox, bool workload_gone, struct waitgroup *job);
/*
 * Ends the sandbox's flows, writes `stop` with `fields` (taken) added, and frees the sandbox. If
 * `fields` is NULL, the sandbox is left for a later daemon instead. It must not be BUSY. A NEW
 * sandbox that has never run gets no record.
 */
void sandbox_end(struct sandbox *sandbox, json_t *fields, struct waitgroup *job);

/* Holds `job` until the sandbox's state is saved. If that fails, says so and fails `job`. */
void sandbox_save(struct sandbox *sandbox, struct waitgroup *job);
/* The same, with `if_stalled` as for job_await. */
void sandbox_save_bounded(struct sandbox *sandbox, struct waitgroup *job, const char *if_stalled);

/* The last step of sandbox_end: closes what it holds, and drops the supervisor's reference. */
void sandbox_remove(struct sandbox *sandbox);
struct sandbox *sandbox_retain(struct sandbox *sandbox);
void sandbox_release(struct sandbox *sandbox);

struct sandbox *sandbox_by_name(const struct supervisor *supervisor, struct text name);
struct sandbox *sandbox_by_handle(const struct supervisor *supervisor, uint64_t handle);
struct sandbox *sandbox_of(const struct list *link);
