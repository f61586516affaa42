/* Composes one line of the log. Every line is ASCII JSON and fits one atomic write to a pipe. */
#pragma once

#include "audit/log_event.h"
#include "base/buffer.h"

#define RECORD_VERSION 1
#define RECORD_LINE_MAX 4096
#define RECORD_IDENTITY_MAX 1280

struct record {
    struct buffer *out;
    size_t start;
    bool truncated;
};

/* Starts a line at the end of `out`. `identity` comes from record_identity. */
struct record record_begin(struct buffer *out, struct text identity, uint64_t seq,
                           enum log_event event, uint64_t time_ms);
/*
 * A value that does not fit is cut short, and the line gets "truncated":true.
 * Add long ones last.
 */
void record_text(struct record *record, const char *key, struct text value);
void record_string(struct record *record, const char *key, const char *value); /* NULL: omitted */
void record_number(struct record *record, const char *key, uint64_t value);
void record_flag(struct record *record, const char *key, bool value); /* false: omitted */
/* For other values: write one after record_key, and pass that function's result to record_keep. */
size_t record_key(struct record *record, const char *key);
bool record_keep(struct record *record, size_t mark);
/* Ends the line. If `out` had no room for it, takes it back and fails. */
MUST_USE bool record_end(struct record *record);
