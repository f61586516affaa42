/* The flags that `run` and `serve` share, and readers for values that several commands take. */
#pragma once

#include "cli/command.h"
#include "supervisor/settings.h"

#define LABEL_FLAG \
    { \
        "label", "KEY=VALUE", true, "put this on every record of the sandbox" \
    }

/* For a command's groups: {"Upstream", upstream_flags}. */
extern const struct flag upstream_flags[];

/* Reads those, the policy's flags, --label, --log and --control. Then settings_free, always. */
MUST_USE bool settings_read(const struct arguments *arguments, struct settings *settings,
                            struct error *error);
void settings_free(struct settings *settings);

/* Every value of a repeated flag, in a list from malloc that ends in NULL. */
MUST_USE const char **flag_values(const struct arguments *arguments, const char *name,
                                  struct error *error);
MUST_USE json_t *flag_labels(const struct arguments *arguments, struct error *error);
/* Such as 90, 90s, 10m or 1h30m. Leaves *seconds alone if the flag was not given. */
MUST_USE bool flag_duration(const struct arguments *arguments, const char *name, double *seconds,
                            struct error *error);
