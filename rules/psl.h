/* Names under which third parties can get a name or a bucket of their own. */
#pragma once

#include "base/text.h"

/*
 * Would a wildcard over this canonical name cover third parties' hosts? True for a public suffix
 * (com, co.uk, github.io), for shared hosting, and for a name above shared hosting (amazonaws.com).
 */
bool suffix_is_shared(const char *name);
/* Does this one host serve third parties' buckets by path, as storage.googleapis.com does? */
bool host_is_shared(const char *name);
