/* Readers for the kinds of value that several commands take. */
#pragma once

#include "cli/command.h"

#include <jansson.h>

#define LABEL_FLAG \
    { \
        "label", "KEY=VALUE", true, "put this on every record of the sandbox" \
    }

/* Every value of a repeated flag, in a list from malloc that ends in NULL. */
MUST_USE const char **flag_values(const struct arguments *arguments, const char *name,
                                  struct error *error);
MUST_USE json_t *flag_labels(const struct arguments *arguments, struct error *error);
/* Such as 90, 90s, 10m or 1h30m. Leaves *seconds alone if the flag was not given. */
MUST_USE bool flag_duration(const struct arguments *arguments, const char *name, double *seconds,
                            struct error *error);
