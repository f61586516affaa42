/*
 * A sandbox's state.json. It is replaced whole on every change, and is not synced to disk, because
 * the namespaces that it describes do not survive a reboot either.
 */
#pragma once

#include "supervisor/daemon/attachment.h"

/* A daemon reads its own version and earlier ones. A change of meaning needs a new number. */
#define SAVED_VERSION 2

MUST_USE bool persist_write(struct sandbox *sandbox, struct error *error);
/* Fails with ENOENT if `folder` has none. */
MUST_USE json_t *persist_read(const struct path *folder, struct error *error);
void persist_remove(const struct path *folder);
/* Gives a NEW sandbox its cut state, placeholders, grants and previous policy. */
MUST_USE bool persist_restore(struct sandbox *sandbox, const json_t *saved, struct error *error);
/* Leaves *layer NULL if `saved` has no such member. */
MUST_USE bool persist_layer(const json_t *saved, const char *key, const char *archive,
                            struct policy_layer **layer, struct error *error);
