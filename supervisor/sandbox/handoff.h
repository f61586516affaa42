/*
 * Handing a tenant to its worker and taking it back. Whoever has it numbers its records, so every
 * record of the supervisor's goes through here.
 */
#pragma once

#include "supervisor/sandbox/sandbox.h"

/* Does nothing while the worker is away: custody_restore follows when it is back. */
void custody_give(struct tenant *tenant, struct waitgroup *job);
/* Asks the worker to end its flows. When `job` is released, call custody_regain. */
void custody_recall(struct tenant *tenant, struct waitgroup *job);
/* No worker has it any more. */
void custody_regain(struct tenant *tenant);
/* Gives a running tenant that no worker has to its worker again. */
void custody_restore(struct tenant *tenant);

/* If a worker has it, sends a message of that type, with its handle added to `order.body`. */
void custody_tell(struct tenant *tenant, const char *type, struct order order);
/* Holds `job` until the worker enforces the tenant's present stack. */
void custody_send_policy(struct tenant *tenant, struct waitgroup *job);
/* Takes `fields`. If the worker ends first, the record is written all the same. */
void custody_record(struct tenant *tenant, const char *event, json_t *fields);
/* For when it is known to be ours, and failure matters. Takes `fields`. */
MUST_USE bool custody_write(struct tenant *tenant, const char *event, json_t *fields,
                            struct error *error);
/* A message about it from its worker. */
void custody_hear(struct tenant *tenant, const struct channel_message *message);

/* [{name, placeholder, value}]. Makes placeholders for secrets that have none yet. */
MUST_USE json_t *custody_secrets(struct tenant *tenant);
