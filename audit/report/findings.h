/* The rows of `report` and `replay`: attempts, counted by destination and reason. */
#pragma once

#include "audit/read/log_record.h"
#include "audit/read/program_set.h"
#include "base/hashmap.h"

#define FINDING_KINDS 4
/* A host's further distinct requests are counted in one row. */
#define FINDING_REQUESTS_MAX 32
/* Attempts by further sandboxes are counted, but those sandboxes are not named. */
#define FINDING_SANDBOXES_MAX 100

/* All texts are printable ASCII. */
struct finding {
    struct text key;
    struct text what, reason;
    struct text note; /* the caller's, set once by finding_set_note */
    uint64_t count, last_ms;
    unsigned kind;
    bool aggregated; /* the row for a host's further requests */
    unsigned stage;  /* an enum attempt_stage */
    struct finding_host *host;
    struct finding_sandbox *sandboxes;
    size_t sandbox_count;
    bool more_sandboxes;
    struct program_set programs;
};

/* A zeroed struct is empty. */
struct findings {
    struct hashmap all, hosts, identities;
};

/* Counts the record under `kind`, which is below FINDING_KINDS. NULL if out of memory. */
MUST_USE struct finding *findings_add(struct findings *findings, unsigned kind,
                                      const struct log_record *record, const char *reason);
/* Notes which sandbox made the record's attempt. Both fail if out of memory. */
MUST_USE bool findings_add_sandbox(struct findings *findings, struct finding *finding,
                                   const struct log_record *record);
MUST_USE bool finding_set_note(struct finding *finding, struct text note);
/* A table_format_fn. Appends "job-7 (team=web), job-8", or an array of {sandbox, labels, count}. */
void finding_format_sandboxes(const void *row, bool json, struct buffer *out);
/* A table_format_fn, for `programs`. */
void finding_format_programs(const void *row, bool json, struct buffer *out);
/* Notes that the record's host does not exist. */
void findings_note_missing(struct findings *findings, const struct log_record *record);
/*
 * The findings of one kind, commonest first, in a NULL-terminated array to be freed. `brief` leaves
 * out a look-up or connection whose connection or request is listed, and look-ups of missing hosts.
 */
MUST_USE void **findings_list(const struct findings *findings, unsigned kind, bool brief);
void findings_free(struct findings *findings);
