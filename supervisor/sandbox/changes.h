/*
 * What can be done to a running sandbox. Each is logged with `uid`, the caller's. A failure changes
 * nothing. Success holds `job`, which may be NULL, until the processes have followed and the change
 * is saved.
 */
#pragma once

#include "supervisor/sandbox/sandbox.h"

#include <sys/types.h>

/* For what Postern does of its own accord, or on a signal. */
#define UID_NONE ((uid_t)-1)

#define CUT_NOT_SAVED \
    "the cut is in force, but is not saved yet and would not outlast a restart; check the disk " \
    "of the state folder"

struct caller {
    uid_t uid;
    struct waitgroup *job;
};

/* These two work in any phase, and never fail; if saving the change does, so does the job. */
void change_cut(struct sandbox *sandbox, struct caller caller);
void change_resume(struct sandbox *sandbox, struct caller caller);

/*
 * The rest have a BLOCKING_SCOPE. Call them in a job of the supervisor's `changes`, with the
 * sandbox retained.
 */

/* Replaces its own layer, which becomes `previous`. */
MUST_USE bool change_reload(struct sandbox *sandbox, struct policy_layer *own, const char *action,
                            struct caller caller, struct error *error);
/* A new own layer, labels and id, with no grants, no flows and its counts at 0. */
MUST_USE bool change_assign(struct sandbox *sandbox, struct policy_layer *own, json_t *labels,
                            struct caller caller, struct error *error);
/*
 * `keys` come from grant_keys_read. `seconds` is 0 for as long as the sandbox lasts. Granting a key
 * again sets its time anew.
 */
MUST_USE bool change_grant_keys(struct sandbox *sandbox, json_t *keys, double seconds,
                                struct caller caller, struct error *error);
/* The same, for one rule. */
MUST_USE bool change_grant(struct sandbox *sandbox, const char *rule, double seconds,
                           struct caller caller, struct error *error);
MUST_USE bool change_revoke(struct sandbox *sandbox, json_t *keys, struct caller caller,
                            struct error *error);
/* Why the grant, or revocation, of `keys` does less than was meant: an array of strings, or NULL.
 */
MUST_USE json_t *grant_warnings(const struct sandbox *sandbox, json_t *keys, bool revoked);
/*
 * Gives a NEW sandbox the grants that an earlier daemon saved, less those that have expired. After
 * a reboot no clock can be trusted to say how long a grant has lasted, so all that have an end
 * expire.
 */
MUST_USE bool change_restore_grants(struct sandbox *sandbox, json_t *grants,
                                    json_t *saved_deadlines, bool same_boot, struct error *error);

/*
 * Reads the base policy and its secrets again, or goes back to the last, for all or for none.
 * `variables`, which may be NULL, has new values for variables that secrets come from.
 */
MUST_USE bool change_base(struct supervisor *supervisor, bool previous, json_t *variables,
                          struct caller caller, struct error *error);
/* Reads it again with no caller to answer, and so says on stderr how that went. */
void change_base_unasked(struct supervisor *supervisor);

/* For a loop with a BLOCKING_SCOPE in it: every sandbox, retained, and then NULL. */
MUST_USE struct sandbox **sandboxes_snapshot(const struct supervisor *supervisor,
                                             struct error *error);
void sandboxes_snapshot_free(struct sandbox ***sandboxes);
