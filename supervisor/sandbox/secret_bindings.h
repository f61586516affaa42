/* A sandbox's secrets as its proxy is given them: placeholders, present values and earlier ones. */
#pragma once

#include "supervisor/sandbox/sandbox.h"

/* Earlier values, which replies are still searched for. */
#define RETIRED_VALUES_MAX 128
#define RETIRED_BYTES_MAX (32 * 1024)

/* [{name, placeholder, value}], or NULL for want of memory. Makes the missing placeholders. */
MUST_USE json_t *sandbox_secrets(struct sandbox *sandbox);
/* The strings are borrowed from the sandbox's renewals. */
void sandbox_renewals(const struct sandbox *sandbox, struct renewals_command *command);

/*
 * Retires each value that is no longer among `secrets`, which is from sandbox_secrets. Call it
 * whenever a value may have changed. False if there is no memory.
 */
MUST_USE bool sandbox_retire_values(struct sandbox *sandbox, json_t *secrets);
/* Appends the lines of COMMAND_RETIRED. */
void sandbox_list_retired(const struct sandbox *sandbox, struct buffer *lines);
