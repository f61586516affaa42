/* The parent proxy's settings, checked and put as the workers take them. */
#pragma once

#include "base/error.h"
#include "rules/secret.h"

#include <jansson.h>

#define PARENT_CREDENTIALS_VARIABLE "POSTERN_PARENT_CREDENTIALS"
#define PARENT_EXCEPTIONS_MAX 256

struct parent_settings {
    const char *url;         /* NULL if there is no parent */
    const char *dial;        /* NULL for "address" */
    const char *credentials; /* "env:NAME", "file:PATH" or a path; NULL for the usual variable */
    const char **exceptions; /* each a comma-separated list; ends in NULL */
};

struct credentials_place {
    enum secret_source source;
    const char *location;
};

struct credentials_place parent_credentials_place(const struct parent_settings *settings);
/* The `parent` message. Reads the credentials. */
MUST_USE json_t *parent_message(const struct parent_settings *settings, struct error *error);
