/* The control socket itself: who may use it, and finding it by a path of any length. */
#pragma once

#include "base/text.h"
#include "supervisor/default_paths.h"

#include <sys/types.h>

/*
 * Listens with mode 0600, making the folder if need be. Replaces a socket that nothing answers
 * on; if something does, fails with EADDRINUSE. Returns a non-blocking descriptor, or -1.
 */
MUST_USE int control_socket_listen(const struct path *path, struct error *error);
/* Returns a descriptor that blocks for at most `seconds` at a time, or -1. */
MUST_USE int control_socket_connect(const struct path *path, int seconds, struct error *error);
/*
 * As send(2), without blocking. The `first` bytes of a request carry a descriptor of the caller's
 * user namespace, so that the request is admitted even if the caller has exited by then.
 */
MUST_USE ssize_t control_socket_send(int fd, struct text bytes, bool first);
/* Is the process at the other end root's, or our own user's? */
bool control_socket_peer_trusted(int fd);
/* Is the process at the other end stopped, as by Ctrl-Z? */
bool control_socket_peer_stopped(int fd);
/* Is the peer of this accepted connection root or our own user, and in our own namespaces? */
MUST_USE bool control_socket_admit(int fd, uid_t *uid, struct error *error);
