/* What the command may not do, beyond what its namespaces and mounts rule out. */
#pragma once

#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/userns.h"

/* Takes on the identity, then drops capabilities and applies Landlock and seccomp, for good. */
MUST_USE bool restrictions_apply(const struct identity *identity, bool allow_mounts,
                                 const struct paths *sockets, struct error *error);
