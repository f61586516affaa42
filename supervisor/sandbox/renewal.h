/*
 * The supervisor's end of one renewer (supervisor/host/renewer.h). A renewal has the latest values
 * of one layer's secrets, and they take the place of those that the layer was loaded with. The base
 * layer's is the supervisor's, and an attached sandbox may have one for its own layer.
 */
#pragma once

#include "ipc/command.h"
#include "netns-setup/workload/paths.h"
#include "supervisor/sandbox/layers.h"

struct renewal;
struct sandbox;
struct supervisor;

/*
 * Runs the commands of --secret-command, reads the other secrets of `base`, and starts a renewer if
 * any needs one. Blocks, so it is only for start-up. `writable` is as for renewer_prepare.
 */
MUST_USE bool renewal_open_base(struct supervisor *supervisor, struct policy_layer *base,
                                const struct path_list *writable, struct error *error);
/* Gives a sandbox the states that renewal_save returned, or that a new renewer has. */
MUST_USE bool renewal_restore(struct sandbox *sandbox, json_t *states, struct error *error);
/* {NAME: STATE}, or NULL for want of memory. */
MUST_USE json_t *renewal_save(const struct renewal *renewal);
/* Takes the connection of a renewer that called the control API, and answers that call. */
void renewal_connect(struct renewal *renewal, int fd);

/* The rest take a NULL renewal, which has no secret. */

bool renewal_is_connected(const struct renewal *renewal);
/* Tells the renewer not to wait for a later daemon. */
void renewal_dismiss(const struct renewal *renewal);
/* Closes the connection, and sets *renewal to NULL. */
void renewal_free(struct renewal **renewal);

/* The value of a secret of `layer`. It is borrowed, and may be NULL. */
json_t *renewal_value(const struct renewal *renewal, const struct policy_layer *layer,
                      const struct secret *secret);
/* False unless the secret is renewed or expires. The strings are borrowed. */
MUST_USE bool renewal_describe(const struct renewal *renewal, const struct secret *secret,
                               struct renewal_status *status);
/*
 * {NAME: VALUE} for the secrets that come from a command, which a reload of `layer` must keep
 * instead of reading a variable. NULL for want of memory.
 */
MUST_USE json_t *renewal_kept_values(const struct renewal *renewal,
                                     const struct policy_layer *layer);
/* Call when a reload replaces the layer, before any proxy is told. Either layer may be NULL. */
void renewal_follow_reload(struct renewal *renewal, const struct policy_layer *before,
                           const struct policy_layer *after);
/* A proxy asks for a new value. Does nothing if one is on its way, or if it asks too often. */
void renewal_request(struct renewal *renewal, struct text name);
