/* Helpers for the JSON values that the supervisor stores and passes around. */
#pragma once

#include "base/text.h"
#include "supervisor/default_paths.h"

#include <jansson.h>

/* For CLEANUP(json_release). */
void json_release(json_t **value);
/* Releases *place and puts `value` there, taking it. */
void json_replace(json_t **place, json_t *value);
/* NULL, or 0, unless `object` has such a member of that type. */
const char *json_member_string(const json_t *object, const char *key);
uint64_t json_member_number(const json_t *object, const char *key);
/* Appends `item`, taking it. If that fails, releases *array and sets it to NULL. */
void json_collect(json_t **array, json_t *item);
/* The same for a member of an object. */
void json_put(json_t **object, const char *key, json_t *value);
/* `text` as a JSON string, even if it is not valid UTF-8. NULL if out of memory. */
MUST_USE json_t *json_lenient_string(struct text text);
MUST_USE json_t *json_path(struct path path);
/* Parses an object. */
MUST_USE json_t *json_parse_object(struct text text, struct error *error);
