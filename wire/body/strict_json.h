/* JSON from a sandbox, read only if every origin would read it alike. Needs jansson. */
#pragma once

#include "wire/body/reading.h"

#include <jansson.h>

#define JSON_DEPTH_MAX 128
#define JSON_VALUES_MAX 500000
#define JSON_STRING_KEPT 16

/*
 * An object or an array. A string that is not a key, and has more than ACTION_NAME_MAX characters,
 * is cut to JSON_STRING_KEPT of them and a NUL, which no valid name has. NULL, with the reading's
 * fault set, for invalid UTF-8, half a surrogate pair, a repeated key, trailing data, or anything
 * else that RFC 8259 does not allow.
 */
MUST_USE json_t *strict_json_parse(struct body_reading *reading, struct text text);
/*
 * For each object whose keys a reader looks at. Some decoders match keys whatever their case, fold
 * characters beyond ASCII, or take mcpServers for mcp_servers. So this refuses a key that is not
 * ASCII, two that differ only in case, and another spelling of any of `wanted`, which ends in NULL.
 */
MUST_USE bool strict_json_check_keys(struct body_reading *reading, json_t *object,
                                     const char *const *wanted);

/* Empty unless the value is a string. */
static inline struct text json_text(const json_t *value)
{
    return (struct text){json_string_value(value), json_string_length(value)};
}

/* Is it a string that was cut short, or might have been? */
static inline bool json_is_cut(const json_t *value)
{
    return text_has(json_text(value), '\0');
}
