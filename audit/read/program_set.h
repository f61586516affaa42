/* The first few distinct programs among some records, each with its parents. */
#pragma once

#include "audit/read/log_record.h"

#define PROGRAM_SET_MAX 3

/* Zeroed, it is empty. */
struct program_set {
    char *names[PROGRAM_SET_MAX]; /* as in struct process_info */
    bool has_more;
};

/* Both fail if out of memory. A record that names no program adds nothing. */
MUST_USE bool program_set_add(struct program_set *set, const struct log_record *record);
MUST_USE bool program_set_merge(struct program_set *set, const struct program_set *more);
void program_set_free(struct program_set *set);

/* "curl, started by sh; node; and others", in printable ASCII. */
void program_set_describe(const struct program_set *set, struct buffer *out);
/* An array of {program, parents}. */
void program_set_json(const struct program_set *set, struct buffer *out);
