/*
 * A sandbox's network namespace, as a descriptor: finding one, making one, and making sockets in
 * one. The caller is single-threaded, need not be root, and never leaves its own namespaces.
 * Descriptors are close-on-exec, and -1 is failure. Each keeps its namespace alive, as does a
 * socket made in it: close them to let gateway_sandbox_gone come true.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Both refuse what is no network namespace, and the caller's own. */
MUST_USE int namespace_open(const char *path, struct error *error);
/* Also refuses a privileged container: see container.h. */
MUST_USE int namespace_open_pid(pid_t pid, struct error *error);

/*
 * A new one. Root's belongs to root's user namespace. Anyone else's belongs to a new user
 * namespace, in which their uid and gid are mapped to themselves.
 */
MUST_USE int namespace_make(struct error *error);

/* A non-blocking TCP socket inside, not yet bound or connected. */
MUST_USE int namespace_tcp_socket(int namespace, int family, struct error *error);
/*
 * Non-blocking listeners inside, on 127.0.0.1 and ::1, once a gateway has brought loopback up.
 * The second is -1 where there is no IPv6.
 */
MUST_USE bool namespace_listen(int namespace, uint16_t port, int listeners[2], struct error *error);
