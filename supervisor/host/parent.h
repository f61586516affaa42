/* The parent proxy's settings, checked and put in the form that monitors take. */
#pragma once

#include "ipc/command.h"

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

/* A zeroed configuration has no parent proxy. */
struct parent_config {
    json_t *credentials; /* USER:PASSWORD, or NULL */
    struct buffer authorization, exceptions;
};

/* Reads the credentials. `command` points into `config`, which must be freed in any case. */
MUST_USE bool parent_load(struct parent_config *config, const struct parent_settings *settings,
                          struct parent_command *command, struct error *error);
void parent_free(struct parent_config *config);
