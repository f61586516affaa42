/* Reads logs in constant memory, and passes each selected record to a visitor. */
#pragma once

#include "audit/read/log_record.h"
#include "base/error.h"

#define FILTER_TERMS_MAX 64

/* A zeroed filter selects every record. */
struct log_filter {
    const char *sandboxes[FILTER_TERMS_MAX]; /* names or ids: any of them */
    const char *labels[FILTER_TERMS_MAX];    /* KEY=VALUE: all of them */
    size_t sandbox_count, label_count;
    uint64_t since;
    uint64_t until; /* exclusive; 0 for no end */
};

struct log_input {
    const char *const *paths; /* "-" is standard input */
    const char *const *ids;   /* for each path, the one run to read from it; or NULL */
    size_t path_count;
    const char *stdin_name; /* for messages; NULL for "standard input" */
    struct log_filter filter;
    bool progress; /* show a bar if stderr is a terminal */
    /* Counted while reading. */
    uint64_t records, selected, damaged;
};

/* The record is valid during the call. Returning false ends the reading. */
typedef bool log_visitor(void *context, const struct log_record *record, struct error *error);

/* Warns on stderr of lines that are not records. A file with only such lines is an error. */
MUST_USE bool log_input_read(struct log_input *input, log_visitor *visit, void *context,
                             struct error *error);
/* Fails if there were records but none was selected, so that a mistyped name does not look clean.
 */
MUST_USE bool log_input_check_selected(const struct log_input *input, struct error *error);

/* A position in one log. Set the first three members and zero the rest. */
struct log_cursor {
    const char *path;
    const char *id; /* the one run to read, or NULL */
    bool follow;    /* the log may not exist yet, and ends only with the `stop` record of `id` */
    bool ended;
    struct line_reader *lines; /* NULL until the log is open */
    struct progress *progress;
    uint64_t line_number, records, damaged, first_damaged;
};

/* Reads as much as the log holds now. Takes the filter from `input`, and adds to its counts. */
MUST_USE bool log_cursor_read(struct log_cursor *cursor, struct log_input *input,
                              log_visitor *visit, void *context, struct error *error);
void log_cursor_close(struct log_cursor *cursor);
