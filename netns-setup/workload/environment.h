/* Which variables the command gets. */
#pragma once

#include "netns-setup/workload/userns.h"
#include "netns-setup/workload/workload.h"

/* Passes each "NAME=VALUE" to `add`, no name twice. Fails only for want of memory. */
MUST_USE bool environment_compose(const struct workload_launch *launch,
                                  const struct identity *identity,
                                  void (*add)(void *context, const char *entry), void *context);
bool environment_holds_secret(const struct workload_launch *launch, struct text value);
