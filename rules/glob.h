/* Wildcards in paths, written with the marks of rules/url_path.h, and in the labels of names. */
#pragma once

#include "rules/budget.h"
#include "rules/url_path.h"

/* Turns a spelled pattern's stars into marks, in place. Fails if ** is not a whole segment. */
MUST_USE bool glob_compile(struct url_path *pattern);
/*
 * Takes the product of the two lengths in steps at worst, and fails if the budget runs out. A
 * segment that is only `*` matches an empty one if `lax`.
 */
bool glob_matches(struct text pattern, struct text path, bool lax, struct budget *budget);
/* One label of a name against one label of a rule, in which `*` is any bytes. */
bool glob_matches_label(struct text pattern, struct text label, struct budget *budget);
/* Can a variant change the pattern in a way that path_casefold does not? */
bool glob_has_escapes(struct text pattern);
/* The leading whole segments that hold no wildcard and that no variant changes. */
struct text glob_fixed_prefix(struct text pattern);
/* Takes segments from a pattern up to the next that every matching path must hold. */
bool glob_next_literal(struct text *rest, struct text *segment);
