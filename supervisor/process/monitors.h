/* Keeps the monitors running, and gives each the settings that they all share. */
#pragma once

#include "ipc/shared_state.h"
#include "supervisor/process/child.h"

#define MONITORS_MAX 256

/* One monitor. The handle stays the same when its process is replaced. */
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
    /* A new process has started. It has the shared settings, but no sandbox yet. */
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

/* A zeroed set has no monitor. */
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
/* Tells the monitors to write their last records and exit, and does not wait. */
void monitors_dismiss(struct monitors *all);
/* Waits a bounded time for the processes. */
void monitors_free(struct monitors *all);

/*
 * Sends a setting to each monitor, and again after each restart. Copies `command` and `fds`, but
 * not the command's strings.
 */
MUST_USE bool monitors_configure(struct monitors *all, enum monitor_setting setting,
                                 const struct ipc_command *command, const int *fds, size_t fd_count,
                                 struct error *error);
/* Holds the waitgroup until each monitor has handled all earlier commands. */
void monitors_sync(const struct monitors *all, struct waitgroup *waitgroup);
/* Holds the waitgroup until the log has every record, and fails it if they cannot be written. */
void monitors_flush(const struct monitors *all, struct waitgroup *waitgroup);
/* The monitor with the fewest sandboxes. The caller updates that count. */
struct monitor_handle *monitors_choose(struct monitors *all);

struct monitors_summary {
    size_t running;
    uint64_t restarts;
    bool log_blocked; /* traffic is refused or delayed because of the log */
};

struct monitors_summary monitors_summarize(const struct monitors *all);
