/* Listening sockets on the host, and accepting from them without spinning or starving the loop. */
#pragma once

#include "base/address.h"
#include "base/error.h"

#include <ev.h>

/* A non-blocking TCP listener, or -1. If the port is 0, *endpoint gets the one chosen. */
MUST_USE int listener_open(struct endpoint *endpoint, struct error *error);

/* Zeroed, it is stopped. */
struct acceptor {
    struct ev_loop *loop;
    ev_io readable;
    ev_timer pause;
    /* Owns `fd`. Returns false to leave further connections waiting for a moment. */
    bool (*accepted)(struct acceptor *acceptor, int fd);
};

/* Takes `listener`. */
void acceptor_start(struct acceptor *acceptor, struct ev_loop *loop, int listener,
                    bool (*accepted)(struct acceptor *acceptor, int fd));
void acceptor_stop(struct acceptor *acceptor);
