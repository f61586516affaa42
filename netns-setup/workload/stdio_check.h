/* Descriptors 0 to 2 are the caller's, so they lead to the host's files and the host's network. */
#pragma once

#include "netns-setup/workload/protected_paths.h"

/* Refuses those that are a way out, and makes safe those that read a guarded file. */
MUST_USE bool standard_streams_vet(const struct guarded *guarded, struct error *error);
