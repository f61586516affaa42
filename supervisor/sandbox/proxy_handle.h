/*
 * A sandbox's proxy process. The supervisor keeps the listening sockets, and starts a proxy when
 * one of them has something to read. The proxy exits when it has long been idle. A run's proxy is
 * started before the workload, and stays.
 */
#pragma once

#include "base/task.h"
#include "supervisor/job_queue.h"
#include "supervisor/process/child.h"

struct sandbox;

struct proxy_listener {
    ev_io io;
    enum listener_role role;
    bool borrowed; /* from the gateway */
};

struct proxy_handle {
    struct child *child;    /* NULL while there is no process */
    int monitor_end;        /* the monitor's end of the proxy's channel, until it is sent */
    bool enabled;           /* the log has the sandbox's `start`, and the sandbox is not ending */
    bool started, stopping; /* the process has had COMMAND_START; has been told to exit */
    bool started_cut;
    struct proxy_listener *listeners;
    size_t listener_count;
    struct task start, sign;
    struct sign_report *unsigned_leaf;
    ev_timer timer; /* the kill deadline while `stopping`; with no process, the restart delay */
    struct restart_delay delay;
    ev_idle release;
    struct job release_job;
};

void proxy_handle_init(struct sandbox *sandbox);
void proxy_handle_free(struct sandbox *sandbox);
/* Takes `fd` unless it is `borrowed`, also when it fails. Call it before any proxy has started. */
MUST_USE bool proxy_handle_add_listener(struct sandbox *sandbox, enum listener_role role, int fd,
                                        bool borrowed, struct error *error);

/* Starts the process early, so that it loads while the gateway is made. */
MUST_USE bool proxy_handle_preload(struct sandbox *sandbox, struct error *error);
/*
 * Lets proxies serve the sandbox. If a proxy was preloaded, holds the waitgroup until it is
 * serving.
 */
void proxy_handle_enable(struct sandbox *sandbox, struct waitgroup *waitgroup);
/* Call when `sandbox->monitored` has changed. */
void proxy_handle_update(struct sandbox *sandbox);

/* These three hold the waitgroup until the process has exited. The first two disable proxies. */
void proxy_handle_stop(struct sandbox *sandbox, struct waitgroup *waitgroup);
void proxy_handle_drain(struct sandbox *sandbox, bool workload_gone, struct waitgroup *waitgroup);
/* Ends a proxy that was started before the sandbox was last cut or resumed. */
void proxy_handle_follow_cut(struct sandbox *sandbox, struct waitgroup *waitgroup);
void proxy_handle_kill(struct sandbox *sandbox, const char *why);

/* With the secrets. Call it after any change of a value, also while there is no proxy. */
void proxy_handle_send_policy(struct sandbox *sandbox, struct waitgroup *waitgroup);
void proxy_handle_send_renewals(struct sandbox *sandbox, uint32_t answers);
void proxy_handle_send_roots(struct sandbox *sandbox);
/* Borrows both connections. With no proxy they are dropped. */
void proxy_handle_publish(struct sandbox *sandbox, uint16_t port, int outside_fd, int inside_fd);
void proxy_handle_unpublish(struct sandbox *sandbox, uint16_t port);
/* Halts traffic until the loop is next idle. False if the proxy could not be told at once. */
MUST_USE bool proxy_handle_hold(struct sandbox *sandbox);
