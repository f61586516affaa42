/* The filesystem as the workload sees it: the host's, less what leads out and what is Postern's. */
#pragma once

#include "netns-setup/workload/host_sockets.h"
#include "netns-setup/workload/mask.h"
#include "netns-setup/workload/user.h"

struct mount_ns {
    struct masks masks;
    struct passed_sockets passed;
};

/*
 * Makes the mounts, in the caller's own new namespace. `socket_listing` is the host's
 * /proc/net/unix. A view lasts as long as its process, which must exit if this fails.
 */
MUST_USE bool mount_ns_build(struct mount_ns *ns, const struct workload_spec *spec,
                             const struct workload_user *user, int socket_listing,
                             struct error *error);
/* Adds the files of a launch, which completes the view. */
MUST_USE bool mount_ns_add_files(struct mount_ns *ns, struct text launch, struct error *error);
