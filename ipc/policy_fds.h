/* A policy as it travels between processes: the sealed image of each layer, the lowest first. */
#pragma once

#include "rules/policy.h"

/* Does not keep the descriptors. NULL on failure. */
MUST_USE struct policy *policy_from_fds(const int *fds, size_t count, struct error *error);
