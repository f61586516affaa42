/* What the command may not do, beyond what its namespaces and mounts rule out. */
#pragma once

#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/user.h"
#include "netns-setup/workload/workload.h"

/*
 * Takes on the identity, then drops capabilities and applies Landlock and seccomp, for good.
 * If *mount_listener is then not negative, each attempt to mount waits on that descriptor to be
 * refused. Once the descriptor is closed, the attempts fail with ENOSYS.
 */
MUST_USE bool drop_privs(const struct workload_user *user, const struct workload_spec *spec,
                         const struct path_list *sockets, int *mount_listener, struct error *error);
/* Call when the listener is readable. False if the attempt has been given up since. */
bool drop_privs_refuse_mount(int listener);
