/* Requests to a model, in Anthropic's and OpenAI's formats, and the error that refuses one. */
#pragma once

#include "wire/body/strict_json.h"

/*
 * Adds an ACTION_TOOL for each thing in the request that could make the provider connect somewhere.
 * docs/body-rules.md lists their names. On failure, sets the reading's fault.
 */
MUST_USE bool inference_read(struct body_reading *reading, json_t *body);
/* Appends an error that has the shapes of both providers. */
void inference_refuse(unsigned status, struct text message, const char *reason, struct buffer *out);
