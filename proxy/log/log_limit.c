#include "proxy/log/log_limit.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

#define WINDOW_SECONDS 1.0
#define FOLDS_MAX 1024
#define DENIALS_BURST 10000
#define DENIALS_PER_SECOND 100
/* Denials are still logged for this long after the day's bytes are used up, to show why. */
#define DENIALS_GRACE_BYTES (64 * 1024)
#define DAY_US (24ULL * 3600 * 1000000)

struct fold {
    const char *event;
    uint64_t repeats;
    uint64_t first_repeat_ms;
    size_t length;
    char fields[];
};

bool bucket_take(struct bucket *bucket, double rate, double burst)
{
    uint64_t now = clock_monotonic_us();
    bucket->used -= (double)(now - bucket->at_us) / 1e6 * rate;
    bucket->at_us = now;
    if (bucket->used < 0)
        bucket->used = 0;
    if (bucket->used + 1 > burst)
        return false;
    bucket->used += 1;
    return true;
}

static void scribe_open_window(struct scribe *scribe)
{
    if (!ev_is_active(&scribe->window))
        ev_timer_again(scribe->journal->loop, &scribe->window);
}

static void scribe_lose(struct scribe *scribe, uint64_t count)
{
    scribe->lost += count;
    scribe_open_window(scribe);
}

static struct record scribe_begin_at(struct scribe *scribe, const char *event, uint64_t time_ms)
{
    return record_begin_at(&scribe->journal->lines, buffer_text(&scribe->identity),
                           scribe->ledger->seq + 1, event, time_ms);
}

struct record scribe_begin(struct scribe *scribe, const char *event)
{
    return scribe_begin_at(scribe, event, clock_wall_ms());
}

bool scribe_end(struct scribe *scribe, struct record *record)
{
    if (!record_end(record)) {
        scribe_lose(scribe, 1);
        return false;
    }
    scribe->ledger->seq++;
    scribe->ledger->log_bytes += buffer_length(record->out) - record->start;
    return true;
}

static void scribe_close_window(struct scribe *scribe, bool last)
{
    size_t position = 0;
    ev_timer_stop(scribe->journal->loop, &scribe->window);
    for (struct fold *fold; (fold = hashmap_next(&scribe->folds, &position));) {
        if (fold->repeats == 0)
            continue;
        struct record record = scribe_begin_at(scribe, fold->event, fold->first_repeat_ms);
        buffer_add(record.out, (struct text){fold->fields, fold->length});
        record_number(&record, "count", fold->repeats);
        scribe_end(scribe, &record);
    }
    hashmap_free(&scribe->folds, free);
    uint64_t lost = scribe->lost;
    if (lost == 0)
        return;
    if (!last && !journal_is_open(scribe->journal)) {
        scribe_open_window(scribe);
        return;
    }
    struct record record = scribe_begin(scribe, "lost");
    record_number(&record, "count", lost);
    record_string(&record, "reason", reason_name(REASON_LIMIT));
    if (scribe_end(scribe, &record))
        scribe->lost -= lost;
}

static void on_window(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    scribe_close_window(CONTAINER_OF(timer, struct scribe, window), false);
}

void scribe_init(struct scribe *scribe, struct journal *journal, struct ledger *ledger)
{
    *scribe = (struct scribe){
        .journal = journal, .ledger = ledger, .identity = BUFFER(RECORD_IDENTITY_MAX)};
    (void)scribe_bytes_today(scribe); /* begins a new sandbox's first 24 hours */
    ev_timer_init(&scribe->window, on_window, 0, WINDOW_SECONDS);
}

void scribe_finish(struct scribe *scribe)
{
    scribe_close_window(scribe, true);
    ev_timer_stop(scribe->journal->loop, &scribe->window);
    buffer_free(&scribe->identity);
}

static struct text fields_since(const struct scribe *scribe, size_t fields)
{
    return text_skip(buffer_text(&scribe->journal->lines), fields);
}

bool scribe_fold(struct scribe *scribe, struct record *record, const char *event, size_t fields,
                 uint64_t count)
{
    struct fold *fold = hashmap_get(&scribe->folds, fields_since(scribe, fields));
    if (record->out->failed || !fold || strcmp(fold->event, event) != 0)
        return false;
    buffer_truncate(record->out, record->start);
    if (fold->repeats == 0)
        fold->first_repeat_ms = clock_wall_ms();
    fold->repeats += count;
    return true;
}

void scribe_remember(struct scribe *scribe, const char *event, size_t fields)
{
    struct text key = fields_since(scribe, fields);
    if (scribe->journal->lines.failed || scribe->folds.count >= FOLDS_MAX ||
        key.length > RECORD_LINE_MAX / 2 || hashmap_get(&scribe->folds, key))
        return;
    struct fold *fold = malloc(sizeof *fold + key.length);
    if (!fold)
        return;
    *fold = (struct fold){.event = event, .length = key.length};
    memcpy(fold->fields, key.data, key.length);
    if (hashmap_put(&scribe->folds, (struct text){fold->fields, fold->length}, fold))
        scribe_open_window(scribe);
    else
        free(fold);
}

uint64_t scribe_bytes_today(struct scribe *scribe)
{
    uint64_t now = clock_monotonic_us();
    struct ledger *ledger = scribe->ledger;
    if (!ledger->day_began_us || now - ledger->day_began_us >= DAY_US) {
        ledger->day_began_us = now;
        ledger->day_began_bytes = ledger->log_bytes;
    }
    return ledger->log_bytes - ledger->day_began_bytes;
}

bool scribe_admit_denial(struct scribe *scribe, struct record *record, enum reason reason,
                         uint64_t count, uint64_t daily_bytes)
{
    /* Attempts on metadata have a bucket of their own, so that no other flood can hide one. */
    bool metadata = reason == REASON_METADATA;
    uint64_t today = scribe_bytes_today(scribe);
    bool has_room = metadata || today < daily_bytes || today - daily_bytes < DENIALS_GRACE_BYTES;
    if (has_room && bucket_take(metadata ? &scribe->metadata_denials : &scribe->denials,
                                DENIALS_PER_SECOND, DENIALS_BURST))
        return true;
    buffer_truncate(record->out, record->start);
    scribe_lose(scribe, count ? count : 1); /* a lost record counts, though the totals skip it */
    return false;
}
