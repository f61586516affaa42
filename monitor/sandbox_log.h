/*
 * One sandbox's part of the log. It stamps each record with the sandbox's identity and sequence
 * number, keeps the totals, merges repeats, and limits floods. What it leaves out is counted in
 * `lost` records.
 */
#pragma once

#include "audit/log_decision.h"
#include "base/hashmap.h"
#include "base/token_bucket.h"
#include "ipc/shared_state.h"
#include "monitor/log_writer.h"

struct sandbox_log {
    struct log_queue *queue;
    struct ledger ledger;
    uint64_t daily_bytes; /* limits.log */
    struct buffer identity;
    struct hashmap repeats; /* of this second's `dns` and `packet` records */
    struct token_bucket denials, metadata_denials;
    uint64_t lost;
    struct deadline window; /* its owner must then call sandbox_log_end_window */
};

/* Call sandbox_log_free also if this fails. */
MUST_USE bool sandbox_log_init(struct sandbox_log *log, struct log_writer *writer,
                               struct text identity, struct task *owner);
void sandbox_log_free(struct sandbox_log *log);

/* NULL if the log lets the sandbox start something new, and otherwise why not. */
const char *sandbox_log_refusal(struct sandbox_log *log);

enum log_outcome {
    RECORD_LOST,
    RECORD_MERGED, /* into an equal one of the same second */
    RECORD_QUEUED,
};

enum log_outcome sandbox_log_decision(struct sandbox_log *log, const struct log_decision *decision);
void sandbox_log_close(struct sandbox_log *log, const struct log_close *close);
void sandbox_log_response(struct sandbox_log *log, const struct log_response *response);
/* A record of Postern's own, which limits.log does not hold back. `fields` are rendered. */
bool sandbox_log_fields(struct sandbox_log *log, enum log_event event, uint64_t time_ms,
                        struct text fields);
void sandbox_log_lost(struct sandbox_log *log, uint64_t count);
/* Writes the merged repeats and the `lost` record. Unless `last`, the latter waits for the log. */
void sandbox_log_end_window(struct sandbox_log *log, bool last);
