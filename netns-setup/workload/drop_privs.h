/* What the command may not do, beyond what its namespaces and mounts rule out. */
#pragma once

#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/userns.h"
#include "netns-setup/workload/workload.h"

/*
 * Takes on the identity, then drops capabilities and applies Landlock and seccomp, for good.
 * If *mount_listener is then not negative, each attempt to mount waits on that descriptor to be
 * refused. Once the descriptor is closed, the attempts fail with ENOSYS.
 */
MUST_USE bool restrictions_apply(const struct identity *identity, const struct workload_spec *spec,
                                 const struct paths *sockets, int *mount_listener,
                                 struct error *error);
/* Call when the listener is readable. False if the attempt has been given up since. */
bool restrictions_refuse_mount(int listener);
