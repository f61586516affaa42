/* --publish: forwards connections from the host's loopback to a port inside the sandbox. */
#pragma once

#include "supervisor/sandbox/sandbox.h"

#define PUBLISHED_MAX 64
#define PUBLISH_DIALS_MAX 256
#define PUBLISH_DIAL_SECONDS 10

struct published {
    uint16_t host_port, port;
};

/* Listens, and appends each "ADDR:PORT" to `listeners`. Borrows `namespace`. */
MUST_USE struct publisher *publisher_new(struct sandbox *sandbox, int namespace,
                                         const struct published *ports, size_t count,
                                         json_t *listeners, struct error *error);
void publisher_free(struct publisher *publisher);
