/* The flags that `run` and `serve` share. */
#pragma once

#include "cli/command.h"
#include "supervisor/sandbox/config.h"

/* For a command's groups: {"Upstream", upstream_flags}. */
extern const struct flag asking_flags[];
extern const struct flag upstream_flags[];

/* Also reads the policy flags, --label, --log and --control. Call settings_free even on failure. */
MUST_USE bool settings_read(const struct arguments *arguments, struct settings *settings,
                            struct error *error);
void settings_free(struct settings *settings);
