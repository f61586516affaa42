/*
 * Changes to a running sandbox. Each is logged with the caller's `uid`. A failure changes nothing.
 * On success `job`, which may be NULL, is held until the monitor and the proxy have applied the
 * change and it is saved.
 */
#pragma once

#include "supervisor/sandbox/sandbox.h"

#include <sys/types.h>

/* The caller of a change that Postern makes by itself, or on a signal. */
#define UID_NONE ((uid_t)-1)

#define CUT_NOT_SAVED \
    "the cut is in force, but is not saved yet and would not outlast a restart; check the disk " \
    "of the state folder"

struct caller {
    uid_t uid;
    struct waitgroup *job;
};

#define CALLER_NONE ((struct caller){UID_NONE, NULL})

/*
 * These two work in any phase and always take effect. If the change cannot be saved, the caller's
 * waitgroup fails.
 */
void change_cut(struct sandbox *sandbox, struct caller caller);
void change_resume(struct sandbox *sandbox, struct caller caller);

/*
 * The rest have a BLOCKING_SCOPE. Call them in a job of the supervisor's `changes`, with the
 * sandbox retained.
 */

/* Replaces the sandbox's own layer, and keeps the old one as `previous`. */
MUST_USE bool change_reload(struct sandbox *sandbox, struct policy_layer *own, const char *action,
                            struct caller caller, struct error *error);
/*
 * Gives the sandbox a new own layer, labels and id. Ends its grants and flows, and resets its
 * counts.
 */
MUST_USE bool change_assign(struct sandbox *sandbox, struct policy_layer *own, json_t *labels,
                            struct caller caller, struct error *error);
/* Comes before change_grant, and may wait for the disk. `keys` come from grant_keys_read. */
MUST_USE bool change_store_grant(struct sandbox *sandbox, json_t *keys, struct error *error);
/*
 * Never blocks. `seconds` is 0 for as long as the sandbox lasts. Granting a key again sets its time
 * anew.
 */
MUST_USE bool change_grant(struct sandbox *sandbox, json_t *keys, double seconds,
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
 * Rereads the base policy and its secrets, or returns to the previous base. Either every sandbox
 * changes or none does. `variables`, which may be NULL, has new values for variables that secrets
 * come from.
 */
MUST_USE bool change_base(struct supervisor *supervisor, bool previous, json_t *variables,
                          struct caller caller, struct error *error);
/* Rereads the base policy when there is no API caller, and reports the result on stderr. */
void change_base_unasked(struct supervisor *supervisor);

/* A NULL-terminated list of every sandbox, retained, for a loop that contains a BLOCKING_SCOPE. */
MUST_USE struct sandbox **sandboxes_snapshot(const struct supervisor *supervisor,
                                             struct error *error);
void sandboxes_snapshot_free(struct sandbox ***sandboxes);
