/*
 * The supervisor's commands to a sandbox's monitor, which numbers and writes all of the sandbox's
 * records. The sandbox is added to the monitor with its first record, and again after the monitor
 * restarts.
 */
#pragma once

#include "supervisor/sandbox/sandbox.h"

/* Adds the sandbox's handle to the command. Does nothing unless the monitor has the sandbox. */
void monitoring_send(struct sandbox *sandbox, struct ipc_command *command, struct child_call call);

/*
 * Has a record written, and takes `fields`. If the monitor is lost first, its successor writes the
 * record. `waitgroup`, which may be NULL, is held until the monitor has tried to write it, or with
 * `await_log` until the log has it.
 */
void monitoring_record(struct sandbox *sandbox, enum log_event event, json_t *fields,
                       bool await_log, struct waitgroup *waitgroup);
/* Holds the waitgroup until the monitor and the proxy enforce the sandbox's present policy. */
void monitoring_send_policy(struct sandbox *sandbox, struct waitgroup *waitgroup);
/*
 * Holds the waitgroup until the monitor and the proxy have applied `sandbox->cut`. After a cut, the
 * proxy that held the flows has exited.
 */
void monitoring_send_cut(struct sandbox *sandbox, struct waitgroup *waitgroup);
/*
 * Removes the sandbox from its monitor, and resets its counts. Call it before the sandbox ends or
 * is renewed.
 */
void monitoring_remove(struct sandbox *sandbox, bool renewing);

/* False if the sandbox has no network, because its monitor is not running or its start failed. */
bool monitoring_is_online(const struct sandbox *sandbox);
/* The sandbox's current counts. Its proxy and monitor wrote them, so they are untrusted. */
struct ledger monitoring_totals(const struct sandbox *sandbox);
/* For a sandbox of an earlier daemon, whose last cut may not have been saved. */
void monitoring_recover_cut(struct sandbox *sandbox);

void monitoring_on_restart(struct sandbox *sandbox);
void monitoring_on_loss(struct sandbox *sandbox);
void monitoring_on_report(struct sandbox *sandbox, const struct ipc_report *report);
