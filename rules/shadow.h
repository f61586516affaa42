/* Whether one rule makes another needless or void. It may miss a cover, but never invents one. */
#pragma once

#include "rules/layer.h"

/* The work of one search for a rule that covers another, so that `check` takes linear time. */
#define LINT_STEPS_MAX 20000

/* A host that stands for all those of a rule, to search with. False if the name is too long. */
MUST_USE bool rule_sample_host(const struct rule *rule, struct host *host);
/* Another rule of `list` that matches everything that `rule`, of `own_list`, does; or NULL. */
const struct rule *rule_find_shadowing(const struct policy *policy, const struct rule *rule,
                                       enum rule_list own_list, enum rule_list list);
