/* Attempts worth telling a person about, counted by what was tried. */
#pragma once

#include "audit/read/log_record.h"
#include "base/hashmap.h"

#define FINDING_KINDS 4
/* Beyond this many, a host's different requests are counted together. */
#define FINDING_REQUESTS_MAX 32

/* Its texts are printable ASCII. */
struct finding {
    struct text key;
    struct text what, reason;
    struct text note; /* the caller's, set once by finding_set_note */
    uint64_t count, first, last;
    unsigned kind;
    bool aggregated; /* stands for many different requests */
    unsigned stage;
    struct finding_host *host;
};

/* Zeroed, it is empty. */
struct findings {
    struct hashmap all, hosts;
};

/* Counts the record under `kind`, below FINDING_KINDS. NULL for want of memory. */
MUST_USE struct finding *findings_add(struct findings *findings, unsigned kind,
                                      const struct log_record *record, const char *reason);
MUST_USE bool finding_set_note(struct finding *finding, struct text note);
/* The name turned out not to exist, so its look-ups led nowhere. */
void findings_note_missing(struct findings *findings, const struct log_record *record);
/*
 * Those of one kind, the commonest first, then NULL, in an array to be freed. With `brief`, a
 * look-up or connection is left out if what it led to is listed, or if it led nowhere.
 */
MUST_USE void **findings_list(const struct findings *findings, unsigned kind, bool brief);
void findings_free(struct findings *findings);
