/* DNS over UDP. An answer comes from whichever server's address the sandbox asked. */
#pragma once

#include "proxy/sandbox/sandbox.h"

/* Reads some of the queries that wait on `fd`, which must stay open until they are dropped. */
void datagrams_receive(struct sandbox *sandbox, int fd);
/* Forgets the queries that have no answer yet. */
void datagrams_drop(struct sandbox *sandbox);
