/*
 * One sandbox's place in the log: numbers its records, folds repeats, and keeps a flood of denials
 * from filling the disk. What it leaves out is counted in `lost` records.
 */
#pragma once

#include "audit/record.h"
#include "base/hashmap.h"
#include "proxy/log/log_queue.h"
#include "proxy/protocol.h"

/* Allows `burst` at once, and refills at `rate` a second. Zeroed, it is full. */
struct bucket {
    double used;
    uint64_t at_us;
};

MUST_USE bool bucket_take(struct bucket *bucket, double rate, double burst);

struct scribe {
    struct journal *journal;
    struct ledger *ledger;
    struct buffer identity;
    struct hashmap folds;
    struct bucket denials, metadata_denials;
    uint64_t lost;
    ev_timer window;
};

/* The caller fills in `identity`. */
void scribe_init(struct scribe *scribe, struct journal *journal, struct ledger *ledger);
/* Writes what is folded or lost, and frees all. */
void scribe_finish(struct scribe *scribe);

struct record scribe_begin(struct scribe *scribe, const char *event);
/* False if there was no memory for it. */
bool scribe_end(struct scribe *scribe, struct record *record);

/*
 * Call before scribe_end; `fields` is the length that the journal had after scribe_begin. If this
 * second has seen the same record, takes this one back, adds `count` to that, and returns true.
 */
MUST_USE bool scribe_fold(struct scribe *scribe, struct record *record, const char *event,
                          size_t fields, uint64_t count);
/* Is there room for one more denial? If not, takes the record back and counts it as lost. */
MUST_USE bool scribe_admit_denial(struct scribe *scribe, struct record *record, enum reason reason,
                                  uint64_t count, uint64_t daily_bytes);
/* Lets repeats of this record, which has not ended yet, fold into it. */
void scribe_remember(struct scribe *scribe, const char *event, size_t fields);
/* Bytes that the sandbox has logged in the current 24 hours. */
uint64_t scribe_bytes_today(struct scribe *scribe);
