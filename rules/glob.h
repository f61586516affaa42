/* Path patterns, with the marks of rules/url_path.h for wildcards. */
#pragma once

#include "rules/url_path.h"

/* Turns a spelled pattern's stars into marks, in place. Fails if ** is not a whole segment. */
MUST_USE bool glob_compile(struct path *pattern);
/*
 * Takes time in proportion to the product of the lengths at worst. A segment that is only `*`
 * matches an empty one if `lax`.
 */
bool glob_matches(struct text pattern, struct text path, bool lax);
/* The leading whole segments that hold no wildcard and that no reading changes. */
struct text glob_fixed_prefix(struct text pattern);
