/* Keeps the monitors running, and gives each the settings that they all share. */
#pragma once

#include "ipc/shared_state.h"
#include "supervisor/process/child.h"

#define MONITORS_MAX 256

/* One monitor, across the processes that it lives in. */
struct monitor_handle {
    struct monitors *all;
    struct child *child; /* NULL between processes */
    int status_fd;
    struct monitor_status *status;
    ev_timer timer; /* the next ping, or the restart */
    struct restart_delay delay;
    size_t sandboxes;
    uint64_t restarts;
    bool log_blocked;
};

struct monitors_handlers {
    /* A new process has the shared settings, and no sandbox. */
    void (*on_restart)(void *owner, struct monitor_handle *monitor);
    /* The process is gone, or a new one could not be started. */
    void (*on_loss)(void *owner, struct monitor_handle *monitor);
    /* A report about a sandbox. Untrusted. */
    void (*on_report)(void *owner, struct monitor_handle *monitor, const struct ipc_report *report);
};

/* In the order in which a new process gets them. */
enum monitor_setting {
    SETTING_LOG,
    SETTING_NETWORK,
    SETTING_PARENT,
    MONITOR_SETTING_COUNT,
};

/* Zeroed, it has no monitor. */
struct monitors {
    struct ev_loop *loop;
    struct program program;
    const struct monitors_handlers *handlers;
    void *owner;
    struct monitor_handle *members;
    size_t count;
    struct saved_command {
        struct ipc_command *command; /* NULL until it is set */
        int fds[2];
        size_t fd_count;
    } settings[MONITOR_SETTING_COUNT];
};

/* Call monitors_free also if this fails. */
MUST_USE bool monitors_start(struct monitors *all, struct ev_loop *loop, size_t count,
                             const struct monitors_handlers *handlers, void *owner,
                             struct error *error);
/* Tells them to write their last records and exit, and does not wait. */
void monitors_dismiss(struct monitors *all);
/* Waits a bounded time for the processes. */
void monitors_free(struct monitors *all);

/* Sends it now and to every later process. Copies `command` and `fds`, but not its strings. */
MUST_USE bool monitors_configure(struct monitors *all, enum monitor_setting setting,
                                 const struct ipc_command *command, const int *fds, size_t fd_count,
                                 struct error *error);
/* Holds the waitgroup until each has handled all that it was sent. */
void monitors_sync(const struct monitors *all, struct waitgroup *waitgroup);
/* Holds it until the log has every record, and fails it if the log does not take them. */
void monitors_flush(const struct monitors *all, struct waitgroup *waitgroup);
/* The one with the fewest sandboxes. The caller keeps that count. */
struct monitor_handle *monitors_choose(struct monitors *all);

struct monitors_summary {
    size_t running;
    uint64_t restarts;
    bool log_blocked; /* traffic is refused or held up for the log's sake */
};

struct monitors_summary monitors_summarize(const struct monitors *all);
