/*
 * Notices a container that was given the privilege to leave its network namespace, or to change
 * its gateway. This catches an operator's mistake, by looking at one process once: it does not
 * show that a container is safe.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/*
 * Fails if the process has a root folder of its own, and holds or could regain such a capability
 * in the caller's user namespace; or if that cannot be read. A process on the caller's root folder
 * passes: it is the operator's own, like `unshare --net`, or a runtime's that is still setting up.
 */
MUST_USE bool container_check_unprivileged(pid_t pid, struct error *error);
