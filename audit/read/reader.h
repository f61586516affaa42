/* Reads logs in constant memory, and hands on each selected record. */
#pragma once

#include "audit/read/filter.h"
#include "base/error.h"

struct log_input {
    const char *const *paths; /* "-" is standard input */
    size_t path_count;
    struct selection selection;
    bool follow;   /* wait for more; with `selection.id`, until that sandbox stops */
    bool progress; /* show a bar if stderr is a terminal */
    /* Filled in by log_input_read. */
    uint64_t records, selected, damaged;
};

/* The entry lasts for the call. Failing ends the reading. */
typedef bool entry_visitor(void *context, const struct entry *entry, struct error *error);

/* Warns on stderr of lines that are not records. A file with only such lines is an error. */
MUST_USE bool log_input_read(struct log_input *input, entry_visitor *visit, void *context,
                             struct error *error);
/* Fails if there were records but the selection took none: a mistyped name must not look clean. */
MUST_USE bool log_input_found_some(const struct log_input *input, struct error *error);
