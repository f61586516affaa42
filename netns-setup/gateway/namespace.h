/*
 * A sandbox's network namespace, as a descriptor: finding one, making one, and making sockets in
 * one. The caller is single-threaded, need not be root, and never leaves its own namespaces.
 * Descriptors are close-on-exec, and -1 is failure. Each keeps its namespace alive, as does a
 * socket made in it: until they are closed, gateway_sandbox_gone stays false.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Both refuse anything but a network namespace, and refuse the caller's own. */
MUST_USE int namespace_open(const char *path, struct error *error);
/* Also refuses a privileged container. That catches a mistake; it does not prove a container safe.
 */
MUST_USE int namespace_open_pid(pid_t pid, struct error *error);

/*
 * Makes a network namespace. For root it belongs to the caller's user namespace. For anyone else
 * it belongs to a new user namespace, which maps the caller's uid and gid to themselves.
 */
MUST_USE int namespace_make(struct error *error);

/* A non-blocking TCP socket inside, not yet bound or connected. */
MUST_USE int namespace_tcp_socket(int namespace, int family, struct error *error);
/*
 * Non-blocking listeners inside, on 127.0.0.1 and ::1, once a gateway has brought loopback up.
 * The second is -1 where there is no IPv6.
 */
MUST_USE bool namespace_listen(int namespace, uint16_t port, int listeners[2], struct error *error);
