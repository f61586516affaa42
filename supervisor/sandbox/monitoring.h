/*
 * A sandbox's dealings with its monitor, which numbers and writes all of its records. The monitor
 * is given the sandbox with its first record, and again after a restart.
 */
#pragma once

#include "supervisor/sandbox/sandbox.h"

/* Adds the sandbox's handle to the command. Does nothing unless the monitor has the sandbox. */
void monitoring_send(struct tenant *tenant, struct ipc_command *command, struct child_call call);

/*
 * Has a record written, and takes `fields`. If the monitor is lost first, its successor writes the
 * record. `waitgroup`, which may be NULL, is held until the monitor has tried to write it, or with
 * `await_log` until the log has it.
 */
void monitoring_record(struct tenant *tenant, enum log_event event, json_t *fields, bool await_log,
                       struct waitgroup *waitgroup);
/* Holds the waitgroup until the monitor and the proxy enforce the sandbox's present policy. */
void monitoring_send_policy(struct tenant *tenant, struct waitgroup *waitgroup);
/* Holds it until both follow `tenant->cut`. After a cut, the proxy with the flows has exited. */
void monitoring_send_cut(struct tenant *tenant, struct waitgroup *waitgroup);
/* Takes the sandbox from its monitor, and sets its counts to 0. Then it ends, or is renewed. */
void monitoring_remove(struct tenant *tenant, bool renewing);

/* False if it has no network because a monitor is away, or because its start failed. */
bool monitoring_is_online(const struct tenant *tenant);
/* The sandbox's counts now. Its proxy and monitor wrote them, so they may be anything. */
struct ledger monitoring_totals(const struct tenant *tenant);
/* For a sandbox of an earlier daemon, whose last cut may not have been saved. */
void monitoring_recover_cut(struct tenant *tenant);

void monitoring_on_restart(struct tenant *tenant);
void monitoring_on_loss(struct tenant *tenant);
void monitoring_on_report(struct tenant *tenant, const struct ipc_report *report);
