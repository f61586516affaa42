#include "monitor/sandbox_log.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

#define WINDOW_SECONDS 1.0
#define REPEATS_MAX 1024
#define DENIALS_BURST 10000
#define DENIALS_PER_SECOND 100
/* How far past limits.log denials are logged, to show why, and then the ends of open flows. */
#define GRACE_FOR_DENIALS (64 * 1024)
#define GRACE_FOR_ENDINGS (8 * 1024 * 1024)
#define DAY_US (24ULL * 3600 * 1000000)

struct repeat {
    enum log_event event;
    uint64_t count, first_ms;
    size_t length;
    char fields[];
};

bool sandbox_log_init(struct sandbox_log *log, struct log_writer *writer, struct text identity,
                      struct task *owner)
{
    *log = (struct sandbox_log){.queue = log_queue_new(writer),
                                .identity = BUFFER(RECORD_IDENTITY_MAX)};
    deadline_init(&log->window, owner);
    buffer_add(&log->identity, identity);
    return log->queue && !log->identity.failed;
}

void sandbox_log_free(struct sandbox_log *log)
{
    deadline_stop(&log->window);
    hashmap_free(&log->repeats, free);
    buffer_free(&log->identity);
    log_queue_release(log->queue);
}

/* Has the sandbox logged limits.log, and `grace` more, in the current 24 hours? */
static bool is_over_quota(struct sandbox_log *log, uint64_t grace)
{
    uint64_t now = clock_monotonic_us();
    struct ledger *ledger = &log->ledger;
    if (!ledger->day_began_us || now - ledger->day_began_us >= DAY_US) {
        ledger->day_began_us = now;
        ledger->day_began_bytes = ledger->log_bytes;
    }
    uint64_t today = ledger->log_bytes - ledger->day_began_bytes;
    return today >= log->daily_bytes && today - log->daily_bytes >= grace;
}

const char *sandbox_log_refusal(struct sandbox_log *log)
{
    if (!log_queue_is_open(log->queue))
        return "the log cannot be written";
    return is_over_quota(log, 0) ? "limits.log is used up" : NULL;
}

static void open_window(struct sandbox_log *log)
{
    if (!ev_is_active(&log->window.timer) && !log->window.passed)
        deadline_set(&log->window, WINDOW_SECONDS);
}

void sandbox_log_lost(struct sandbox_log *log, uint64_t count)
{
    log->lost += count;
    open_window(log);
}

static struct record begin(struct sandbox_log *log, enum log_event event, uint64_t time_ms)
{
    return record_begin(&log->queue->lines, buffer_text(&log->identity), log->ledger.seq + 1, event,
                        time_ms);
}

static bool commit(struct sandbox_log *log, struct record *record)
{
    if (!record_end(record)) {
        sandbox_log_lost(log, 1);
        return false;
    }
    log->ledger.seq++;
    log->ledger.log_bytes += buffer_length(record->out) - record->start;
    log_queue_commit(log->queue);
    return true;
}

static void discard(struct sandbox_log *log, struct record *record, uint64_t count)
{
    buffer_truncate(record->out, record->start);
    sandbox_log_lost(log, count);
}

bool sandbox_log_fields(struct sandbox_log *log, enum log_event event, uint64_t time_ms,
                        struct text fields)
{
    struct record record = begin(log, event, time_ms);
    uint64_t before = log->ledger.log_bytes;
    buffer_add(record.out, fields);
    bool queued = commit(log, &record);
    /* The `start` record does not count towards limits.log. */
    if (event == EVENT_START)
        log->ledger.day_began_bytes += log->ledger.log_bytes - before;
    return queued;
}

static void commit_ending(struct sandbox_log *log, struct record *record)
{
    if (is_over_quota(log, GRACE_FOR_ENDINGS))
        discard(log, record, 1);
    else
        commit(log, record);
}

void sandbox_log_close(struct sandbox_log *log, const struct log_close *close)
{
    struct record record = begin(log, EVENT_CLOSE, clock_wall_ms());
    record_add_close(&record, close);
    commit_ending(log, &record);
}

void sandbox_log_response(struct sandbox_log *log, const struct log_response *response)
{
    struct record record = begin(log, EVENT_RESPONSE, clock_wall_ms());
    record_add_response(&record, response);
    commit_ending(log, &record);
}

void sandbox_log_end_window(struct sandbox_log *log, bool last)
{
    size_t position = 0;
    deadline_stop(&log->window);
    for (struct repeat *repeat; (repeat = hashmap_next(&log->repeats, &position));) {
        if (repeat->count == 0)
            continue;
        struct record record = begin(log, repeat->event, repeat->first_ms);
        buffer_add(record.out, (struct text){repeat->fields, repeat->length});
        record_number(&record, "count", repeat->count);
        commit(log, &record);
    }
    hashmap_free(&log->repeats, free);
    uint64_t lost = log->lost;
    if (lost && !last && !log_queue_is_open(log->queue)) {
        open_window(log);
    } else if (lost) {
        struct record record = begin(log, EVENT_LOST, clock_wall_ms());
        record_number(&record, "count", lost);
        record_string(&record, "reason", reason_name(REASON_LIMIT));
        if (commit(log, &record))
            log->lost -= lost;
    }
}

static bool merge_repeat(struct sandbox_log *log, enum log_event event, struct text fields,
                         uint64_t count)
{
    struct repeat *repeat = hashmap_get(&log->repeats, fields);
    if (!repeat || repeat->event != event)
        return false;
    if (repeat->count == 0)
        repeat->first_ms = clock_wall_ms();
    repeat->count += count;
    return true;
}

static void expect_repeats(struct sandbox_log *log, enum log_event event, struct text fields)
{
    if (log->repeats.count >= REPEATS_MAX || fields.length > RECORD_LINE_MAX / 2 ||
        hashmap_get(&log->repeats, fields))
        return;
    struct repeat *repeat = malloc(sizeof *repeat + fields.length);
    if (!repeat)
        return;
    *repeat = (struct repeat){.event = event, .length = fields.length};
    memcpy(repeat->fields, fields.data, fields.length);
    if (hashmap_put(&log->repeats, (struct text){repeat->fields, repeat->length}, repeat))
        open_window(log);
    else
        free(repeat);
}

/* Attempts on metadata have a bucket of their own, so that no other flood can hide one. */
static bool has_room(struct sandbox_log *log, struct verdict verdict)
{
    if (verdict_passes(verdict))
        return !is_over_quota(log, GRACE_FOR_ENDINGS);
    if (verdict.reason == REASON_METADATA)
        return !is_over_quota(log, GRACE_FOR_ENDINGS) &&
               token_bucket_take(&log->metadata_denials, DENIALS_PER_SECOND, DENIALS_BURST);
    return buffer_length(&log->queue->lines) < 2 * LOG_BEHIND_MAX &&
           !is_over_quota(log, GRACE_FOR_DENIALS) &&
           token_bucket_take(&log->denials, DENIALS_PER_SECOND, DENIALS_BURST);
}

static void add_to_totals(struct ledger *ledger, const struct log_decision *decision,
                          uint64_t count)
{
    ledger->lookups += decision->event == EVENT_DNS ? count : 0;
    ledger->requests += decision->event == EVENT_REQUEST ? count : 0;
    ledger->packets += decision->event == EVENT_PACKET ? count : 0;
    ledger->allowed += decision->verdict.decision == DECISION_ALLOW ? count : 0;
    ledger->audited += decision->verdict.decision == DECISION_AUDIT ? count : 0;
    if (!verdict_passes(decision->verdict)) {
        ledger->denied += count;
        ledger->denied_for[decision->verdict.reason] += count;
    }
}

enum log_outcome sandbox_log_decision(struct sandbox_log *log, const struct log_decision *decision)
{
    uint64_t count = decision->uncounted ? 0 : decision->count ? decision->count : 1;
    if (decision->event != EVENT_REDIAL)
        add_to_totals(&log->ledger, decision, count);
    struct record record = begin(log, decision->event, clock_wall_ms());
    size_t head = buffer_length(record.out);
    record_add_decision(&record, decision);
    struct text fields = text_skip(buffer_text(record.out), head);
    bool merges =
        (decision->event == EVENT_DNS || decision->event == EVENT_PACKET) && !record.out->failed;
    if (merges && merge_repeat(log, decision->event, fields, count)) {
        buffer_truncate(record.out, record.start);
        return RECORD_MERGED;
    }
    if (!has_room(log, decision->verdict)) {
        discard(log, &record, count ? count : 1);
        return RECORD_LOST;
    }
    size_t length = fields.length;
    if (count > 1 || (count == 0 && !decision->error))
        record_number(&record, "count", count);
    if (!commit(log, &record))
        return RECORD_LOST;
    /* Only now: a repeat of a record that was lost would pass as logged. */
    if (merges)
        expect_repeats(log, decision->event,
                       text_head(text_skip(buffer_text(record.out), head), length));
    return RECORD_QUEUED;
}
