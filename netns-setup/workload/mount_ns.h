/* The filesystem as the workload sees it: the host's, less what leads out and what is Postern's. */
#pragma once

#include "netns-setup/workload/mask.h"
#include "netns-setup/workload/passed_sockets.h"
#include "netns-setup/workload/userns.h"

struct view {
    struct covers covers;
    struct passed_sockets passed;
};

/*
 * Makes the mounts, in the caller's own new namespace. `socket_listing` is the host's
 * /proc/net/unix. A view lasts as long as its process, which must exit if this fails.
 */
MUST_USE bool view_build(struct view *view, const struct workload_spec *spec,
                         const struct identity *identity, int socket_listing, struct error *error);
/* Adds the files of a launch, which completes the view. */
MUST_USE bool view_complete(struct view *view, struct text launch, struct error *error);
