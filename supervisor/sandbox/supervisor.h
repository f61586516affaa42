/* What `run` and `serve` share: the loop, the log, the monitors, the base policy, the sandboxes. */
#pragma once

#include "base/hashmap.h"
#include "base/list.h"
#include "base/task.h"
#include "supervisor/default_paths.h"
#include "supervisor/job_queue.h"
#include "supervisor/log_file.h"
#include "supervisor/process/monitors.h"
#include "supervisor/sandbox/config.h"
#include "supervisor/sandbox/layers.h"

#include <sys/resource.h>

struct supervisor {
    const struct settings *settings;
    struct ev_loop *loop;
    struct scheduler scheduler;
    struct log_file *log_file;
    struct job_queue changes;  /* attaching, and changing policies: one operation at a time */
    struct job_queue saves;    /* saving changes that are already in force */
    struct job_queue log_jobs; /* checking and reopening the log */
    struct job_queue searches; /* for the processes behind records */
    uint64_t searches_paid_us; /* see process_search.h */
    ev_timer log_check;
    struct job log_check_job;
    bool log_missing; /* its path leads elsewhere, and could not be opened again */
    struct monitors monitors;
    struct program proxy_program;
    uint64_t proxy_failures;
    struct parent_config parent;
    int roots_fd; /* the roots that proxies verify origins by, or -1 */
    struct host_network *network;
    const struct certs_module *certs; /* NULL unless there is a CA, or --upstream-ca */
    struct ca *authority;             /* NULL if sandboxes were given no CA to trust */
    struct policy_stack base;         /* the base layer alone */
    struct policy_layer *previous_base;
    json_t *variables; /* {VARIABLE: VALUE} from reloads, which override the environment; or NULL */
    struct renewal *renewal; /* of the base layer's secrets, or NULL */
    struct digest placeholder_key;
    const char *archive; /* the folder that keeps each policy's text, or NULL */

    struct list sandboxes; /* oldest first */
    struct hashmap by_name, by_handle;
    uint64_t last_handle;
    struct list questions; /* that are pending, oldest first: see sandbox/questions.h */
    struct ask_command *ask_command;
    struct task start_ask_commands;
    unsigned ask_commands; /* that are running */
    struct ledger retired; /* the counts of sandboxes that have ended */
    uint64_t lost;         /* refusals that the kernel could not describe */
    uint64_t reloads, failed_reloads;
    bool is_run, stopping;
    bool held;                      /* every sandbox is cut, and new ones start so: see hold.h */
    uint64_t held_us;               /* of the last such command, by the monotonic clock */
    struct rlimit descriptor_limit; /* as it was before it was raised */
};

/* Call supervisor_close afterwards, even if a later step fails. */
void supervisor_init(struct supervisor *supervisor, const struct settings *settings);
/* Makes the loop, and starts the monitors. */
MUST_USE bool supervisor_open(struct supervisor *supervisor, size_t monitors, struct error *error);
/* Tells the monitors of the log, the host's network and the parent. `listeners`: "ADDR:PORT". */
MUST_USE bool supervisor_configure(struct supervisor *supervisor, json_t *listeners,
                                   struct error *error);
/* Sets `certs`, if there is to be a CA or --upstream-ca was given. See certs_load for when. */
MUST_USE bool supervisor_load_certs(struct supervisor *supervisor, bool has_ca,
                                    struct error *error);
/* Gives proxies the roots that they verify origins by: a certificate list, or PEM. */
MUST_USE bool supervisor_set_roots(struct supervisor *supervisor, struct text roots,
                                   struct error *error);
/* The same, with the host's roots and those of --upstream-ca. */
MUST_USE bool supervisor_load_roots(struct supervisor *supervisor, struct error *error);
/* Call it only in a job of `log_jobs`. */
MUST_USE bool supervisor_reopen_log(struct supervisor *supervisor, struct error *error);
/* Reopens the log if it was renamed or deleted. Also happens every second. */
void supervisor_check_log(struct supervisor *supervisor, struct waitgroup *job);
/* Waits a bounded time for the last records to be written. */
MUST_USE bool supervisor_flush_log(struct supervisor *supervisor, struct error *error);
/* Could new traffic be allowed now? If not, `error` says why. */
MUST_USE bool supervisor_is_healthy(const struct supervisor *supervisor, struct error *error);
/* Call it only after every sandbox has ended. */
void supervisor_close(struct supervisor *supervisor);

/*
 * Runs the loop until *count is 0, or for at most `seconds` if that is above 0. Returns whether
 * *count is 0.
 */
bool supervisor_turn(struct supervisor *supervisor, const unsigned *count, double seconds);
/* Releases the first hold on `job`, and turns the loop until it is finished. */
MUST_USE bool supervisor_finish(struct supervisor *supervisor, struct waitgroup *job,
                                struct error *error);
