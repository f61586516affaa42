/* The built-in agent profiles, which are the policy files in rules/agents/. */
#pragma once

#include "base/text.h"

struct agent_profile {
    const char *name;
    const char *text;
};

/* In order of name, then NULL. */
const struct agent_profile *agent_profile_at(size_t index);
/* The name may be in any case. NULL if there is none. */
const struct agent_profile *agent_profile_named(struct text name);
/* The comment on its first line. */
struct text agent_profile_description(const struct agent_profile *profile);
