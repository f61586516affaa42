/* --publish: forwards connections from the host's loopback to a port inside the sandbox. */
#pragma once

#include "supervisor/sandbox/sandbox.h"

#define PUBLISH_DIALS_MAX 256
#define PUBLISH_DIAL_SECONDS 10

/* Borrows `namespace`. NULL for want of memory. */
MUST_USE struct publisher *publisher_new(struct sandbox *sandbox, int namespace);
/*
 * Listens on exactly these ports, and resets the connections of removed ports. A failure changes
 * nothing.
 */
MUST_USE bool publisher_set(struct publisher *publisher, const struct published *ports,
                            size_t count, struct error *error);
/* An array of "ADDR:PORT", or NULL for want of memory. */
MUST_USE json_t *publisher_listeners(const struct publisher *publisher);
void publisher_free(struct publisher *publisher);
