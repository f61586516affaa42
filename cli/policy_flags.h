/* The flags that make up a policy, for every command that takes one. */
#pragma once

#include "cli/command.h"
#include "rules/load.h"

/* For a command's groups: {"Policy", policy_flags}. */
extern const struct flag policy_flags[];

/*
 * The flags as the sources that rules/load.h describes: an empty object if none was given. Pass
 * them to policy_from_sources, at once and on each reload; sources_next_file lists their files.
 */
MUST_USE json_t *policy_flags_sources(const struct arguments *arguments, struct error *error);
/* policy_flags_sources and then policy_from_sources, for a command that reads its policy once. */
MUST_USE struct policy *policy_flags_load(const struct arguments *arguments, struct error *error);
