/* Restricts the command's process with capabilities, Landlock and seccomp. */
#pragma once

#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/user.h"
#include "netns-setup/workload/workload.h"

/*
 * Changes to the user, drops capabilities, and applies Landlock and seccomp, all irreversibly.
 * Unless *mount_listener is then negative, each mount call blocks until drop_privs_refuse_mount
 * answers it. If the listener is closed, mount calls fail with ENOSYS.
 */
MUST_USE bool drop_privs(const struct workload_user *user, const struct workload_spec *spec,
                         const struct path_list *sockets, int *mount_listener, struct error *error);
/* Call when the listener is readable. Returns false if the mount call was interrupted meanwhile. */
bool drop_privs_refuse_mount(int listener);
