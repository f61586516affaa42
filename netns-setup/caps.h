/* Giving up capabilities and descriptors. */
#pragma once

#include "base/error.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Sets no_new_privs, and limits what any exec can bring to `kept`. Comes before a change of uid. */
MUST_USE bool privilege_bound(uint64_t kept, struct error *error);
/* Drops every capability but those of `kept`. */
MUST_USE bool privilege_drop(uint64_t kept, struct error *error);
/* Closes every descriptor above stderr that is not in `kept`. */
MUST_USE bool descriptors_keep_only(const int *kept, size_t count, struct error *error);
