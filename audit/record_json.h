/* The parts of a record that the supervisor renders from JSON, so that no monitor needs jansson. */
#pragma once

#include "audit/record.h"
#include "base/error.h"

#include <jansson.h>

/*
 * Renders what all of a sandbox's records share (`sandbox`, `id`, and `labels` if it has any)
 * into `identity`, whose ceiling is RECORD_IDENTITY_MAX. `labels` is an object, or NULL.
 */
MUST_USE bool record_identity(struct buffer *identity, const char *name, const char *id,
                              const json_t *labels, struct error *error);
/*
 * Renders an object's members so that they fit any record with this identity. *rendered points into
 * `scratch`, which starts empty. Fails for want of memory.
 */
MUST_USE bool record_render_fields(struct buffer *scratch, struct text identity,
                                   const json_t *fields, struct text *rendered);
