/*
 * Gives a network namespace a path that a runtime can join, and that outlives the daemon.
 *
 * For root, FOLDER/netns is a bind mount. Anyone else cannot mount, so a detached `sleep` holds
 * the namespace open and FOLDER/netns is a symbolic link to its descriptor; FOLDER/userns then
 * leads to the owning user namespace, which must be entered first. That form does not survive
 * the end of that process, as when a service manager kills a whole control group.
 */
#pragma once

#include "base/error.h"

#define NETNS_FILE "netns"
#define USERNS_FILE "userns"

/* `folder` exists, and only the caller can write to it. */
MUST_USE bool netns_persist(int namespace, const char *folder, struct error *error);
/* Undoes it, also in a later process. Harmless if nothing was persisted. */
void netns_unpersist(const char *folder);
