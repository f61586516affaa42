/* The workload's mount namespace: the host's files, less its sockets and Postern's own files. */
#pragma once

#include "netns-setup/workload/host_sockets.h"
#include "netns-setup/workload/mask.h"
#include "netns-setup/workload/user.h"

struct mount_ns {
    struct masks masks;
    struct passed_sockets passed;
};

/*
 * Makes the mounts, in the caller's new namespace. `socket_listing` is the host's /proc/net/unix.
 * `ns` is never freed, and the process must exit if this fails.
 */
MUST_USE bool mount_ns_build(struct mount_ns *ns, const struct workload_spec *spec,
                             const struct workload_user *user, int socket_listing,
                             struct error *error);
/* Mounts the files of an exec spec, and makes WORKLOAD_FOLDER read-only. */
MUST_USE bool mount_ns_add_files(struct mount_ns *ns, struct text launch, struct error *error);
