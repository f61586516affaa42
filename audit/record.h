/* Composes one line of the log. Every line is ASCII JSON and fits one atomic write to a pipe. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <jansson.h>

#define RECORD_VERSION 1
#define RECORD_LINE_MAX 4096
#define RECORD_IDENTITY_MAX 1280

/*
 * Renders what all of a sandbox's records share (`sandbox`, `id`, and `labels` if it has any)
 * into `identity`, whose ceiling is RECORD_IDENTITY_MAX. `labels` is an object, or NULL.
 */
MUST_USE bool record_identity(struct buffer *identity, const char *name, const char *id,
                              const json_t *labels, struct error *error);

struct record {
    struct buffer *out;
    size_t start;
    bool truncated;
};

/* Starts a line at the end of `out`, stamped with the time now. */
struct record record_begin(struct buffer *out, struct text identity, uint64_t seq,
                           const char *event);
/* The same for an earlier time, in milliseconds since 1970. */
struct record record_begin_at(struct buffer *out, struct text identity, uint64_t seq,
                              const char *event, uint64_t time_ms);
/*
 * A value that does not fit is cut short, and the line gets "truncated":true.
 * Add long ones last.
 */
void record_text(struct record *record, const char *key, struct text value);
void record_string(struct record *record, const char *key, const char *value); /* NULL: omitted */
void record_number(struct record *record, const char *key, uint64_t value);
void record_flag(struct record *record, const char *key, bool value); /* false: omitted */
/* Every member of the object. */
void record_fields(struct record *record, const json_t *fields);
/* Ends the line. If `out` had no room for it, takes it back and fails. */
MUST_USE bool record_end(struct record *record);
