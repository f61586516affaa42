/*
 * JSON to and from text. Use these functions instead of jansson's, which can drop a character and
 * still succeed when an allocation fails. That could turn one rule into another. Needs jansson.
 */
#pragma once

#include "base/text.h"

#include <jansson.h>

/* Both return NULL on failure; the first sets errno to ENOMEM or EINVAL. `fault` may be NULL. */
MUST_USE json_t *json_from_text(struct text text, size_t flags, json_error_t *fault);
MUST_USE char *json_to_text(const json_t *value, size_t flags);
/* Has jansson zero all memory that it frees, since its strings may hold secrets. Call it first. */
void json_wipe_on_free(void);
