/*
 * A sandbox's state.json. It is replaced whole on every change, and never waits for the disk: what
 * it describes does not outlive the running kernel either.
 */
#pragma once

#include "supervisor/daemon/attachment.h"

/* A daemon reads its own version and earlier ones. A change of meaning needs a new number. */
#define SAVED_VERSION 1

MUST_USE bool saved_write(struct tenant *tenant, struct error *error);
/* Fails with ENOENT if `folder` has none. */
MUST_USE json_t *saved_read(const struct path *folder, struct error *error);
void saved_remove(const struct path *folder);
/* Gives a NEW tenant its cut state, placeholders, grants and previous policy. */
MUST_USE bool saved_restore(struct tenant *tenant, const json_t *saved, struct error *error);
/* Leaves *layer NULL if `saved` has no such member. */
MUST_USE bool saved_layer(const json_t *saved, const char *key, struct sheet **layer,
                          struct error *error);
