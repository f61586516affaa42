/*
 * Does a short job in another namespace. Entering a user namespace cannot be undone, so the job
 * runs in a process of its own, which shares the caller's memory and descriptors; or in a thread,
 * if root needs no user namespace. The caller is suspended meanwhile, and sees no SIGCHLD.
 */
#pragma once

#include "base/error.h"

typedef bool ns_job(void *context, struct error *error);

/* In the network namespace `namespace`, with every capability over it. */
MUST_USE bool ns_call(int namespace, ns_job *job, void *context, struct error *error);
/*
 * In a new network namespace, which lasts as long as what the job opens there. If that takes a
 * new user namespace too, `map_ids` maps the caller's uid and gid in it.
 */
MUST_USE bool ns_call_new(bool map_ids, ns_job *job, void *context, struct error *error);
/*
 * Runs the job in the caller's namespaces, with a copy of the caller's descriptors. That process
 * then executes `command`, with no environment. It is not the caller's child.
 */
MUST_USE bool ns_call_and_exec(ns_job *job, void *context, char *const *command,
                               struct error *error);
