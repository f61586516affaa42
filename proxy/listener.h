/* The sockets on which a sandbox's traffic arrives, and where each arrival goes first. */
#pragma once

#include "proxy/sandbox/sandbox.h"

/* `roles` describes each of `fds`, which it takes. */
MUST_USE bool listeners_adopt(struct sandbox *sandbox, const json_t *roles, int *fds,
                              struct error *error);
/* Takes the connections that are waiting, and no more after them. Look-ups go on. */
void listeners_drain(struct sandbox *sandbox);
void listeners_release(struct sandbox *sandbox);
