/* Listening sockets on the host, and accepting from them without spinning or starving the loop. */
#pragma once

#include "base/address.h"
#include "base/error.h"

#include <ev.h>

/* A non-blocking TCP listener, or -1. If the port is 0, *endpoint gets the one chosen. */
MUST_USE int listener_open(struct endpoint *endpoint, struct error *error);

/* A zeroed acceptor is stopped. */
struct acceptor {
    struct ev_loop *loop;
    ev_io readable;
    ev_timer pause;
    /* While this is false, connections wait in the kernel's queue. */
    bool (*has_room)(const struct acceptor *acceptor);
    void (*accepted)(struct acceptor *acceptor, int fd); /* owns `fd` */
};

/* Takes `listener`. */
void acceptor_start(struct acceptor *acceptor, struct ev_loop *loop, int listener,
                    bool (*has_room)(const struct acceptor *),
                    void (*accepted)(struct acceptor *, int));
void acceptor_stop(struct acceptor *acceptor);
