/* Which records a reader wants. A zeroed selection takes all. */
#pragma once

#include "audit/read/log_record.h"
#include "base/error.h"

#define FILTER_TERMS_MAX 64

struct log_filter {
    const char *sandboxes[FILTER_TERMS_MAX]; /* names or ids: any of them */
    const char *labels[FILTER_TERMS_MAX];    /* KEY=VALUE: all of them */
    size_t sandbox_count, label_count;
    const char *id; /* or NULL */
    uint64_t since;
    uint64_t until; /* exclusive; 0 for no end */
};

/* Reads logs in constant memory, and hands on each selected record. */

struct log_input {
    const char *const *paths; /* "-" is standard input */
    size_t path_count;
    struct log_filter filter;
    bool follow;   /* wait for more; with `selection.id`, until that sandbox stops */
    bool progress; /* show a bar if stderr is a terminal */
    /* Filled in by log_input_read. */
    uint64_t records, selected, damaged;
};

/* The entry lasts for the call. Failing ends the reading. */
typedef bool log_visitor(void *context, const struct log_record *record, struct error *error);

/* Warns on stderr of lines that are not records. A file with only such lines is an error. */
MUST_USE bool log_input_read(struct log_input *input, log_visitor *visit, void *context,
                             struct error *error);
/* Fails if there were records but the selection took none: a mistyped name must not look clean. */
MUST_USE bool log_input_check_selected(const struct log_input *input, struct error *error);
