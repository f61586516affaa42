#include "audit/report/findings.h"

#include "audit/humanize.h"
#include "audit/read/line_reader.h"
#include "audit/tally.h"

#include <stdlib.h>

/* A byte that is not printable takes four. */
#define KEY_MAX (8 * LOG_LINE_MAX)

enum attempt_stage {
    STAGE_LOOKUP,
    STAGE_OPENING, /* a connection whose requests are logged */
    STAGE_FINAL,
};

struct finding_host {
    struct text name;
    unsigned requests[FINDING_KINDS];
    unsigned stage[FINDING_KINDS]; /* the latest that was found */
    bool missing;
};

static enum attempt_stage stage_of(const struct log_record *record)
{
    if (record->event == EVENT_DNS)
        return record->addr.length ? STAGE_FINAL : STAGE_LOOKUP;
    return log_record_opens_requests(record) ? STAGE_OPENING : STAGE_FINAL;
}

/* What was tried, a tab, the reason, and the kind as one byte. */
static void make_key(struct buffer *key, unsigned kind, const struct log_record *record,
                     const char *reason, bool aggregated)
{
    buffer_truncate(key, 0);
    if (aggregated) {
        buffer_add(key, TEXT("other requests to "));
        log_record_describe_destination(record, key);
    } else {
        log_record_describe(record, key);
    }
    buffer_add_byte(key, '\t');
    buffer_add(key, text_of(reason));
    buffer_add_byte(key, (uint8_t)kind);
}

static void finding_count(struct finding *finding, const struct log_record *record)
{
    if (finding->count == 0 || record->time_ms < finding->first)
        finding->first = record->time_ms;
    if (record->time_ms > finding->last)
        finding->last = record->time_ms;
    amount_add(&finding->count, record->count);
    if (stage_of(record) > finding->stage)
        finding->stage = stage_of(record);
    if (finding->stage > finding->host->stage[finding->kind])
        finding->host->stage[finding->kind] = finding->stage;
}

struct finding *findings_add(struct findings *findings, unsigned kind,
                             const struct log_record *record, const char *reason)
{
    struct finding_host *host = tally_get(
        &findings->hosts, record->host.length ? record->host : record->addr, sizeof *host);
    if (!host)
        return NULL;
    CLEANUP(buffer_free) struct buffer key = BUFFER(KEY_MAX);
    make_key(&key, kind, record, reason, false);
    bool new_request =
        record->event == EVENT_REQUEST && !hashmap_get(&findings->all, buffer_text(&key));
    bool aggregated = new_request && host->requests[kind] == FINDING_REQUESTS_MAX;
    if (aggregated)
        make_key(&key, kind, record, reason, true);
    host->requests[kind] += new_request && !aggregated;
    struct finding *finding =
        key.failed ? NULL : tally_get(&findings->all, buffer_text(&key), sizeof *finding);
    if (!finding)
        return NULL;
    finding->reason = text_head(finding->key, finding->key.length - 1);
    finding->what = text_split(&finding->reason, '\t');
    finding->kind = kind;
    finding->aggregated = aggregated;
    finding->host = host;
    finding_count(finding, record);
    return finding;
}

bool finding_set_note(struct finding *finding, struct text note)
{
    if (!finding->note.data)
        finding->note = text_of(text_copy(note));
    return finding->note.data;
}

void findings_note_missing(struct findings *findings, const struct log_record *record)
{
    struct finding_host *host = hashmap_get(&findings->hosts, record->host);
    if (host)
        host->missing = true;
}

static int commonest_first(const void *a, const void *b)
{
    const struct finding *first = *(void *const *)a;
    const struct finding *second = *(void *const *)b;
    if (first->count != second->count)
        return first->count > second->count ? -1 : 1;
    return tally_compare(a, b);
}

void **findings_list(const struct findings *findings, unsigned kind, bool brief)
{
    void **list = (void **)calloc((size_t)findings->all.count + 1, sizeof *list);
    if (!list)
        return NULL;
    size_t count = 0;
    size_t position = 0;
    for (struct finding *finding; (finding = hashmap_next(&findings->all, &position));) {
        bool minor = finding->stage < finding->host->stage[kind] ||
                     (finding->stage == STAGE_LOOKUP && finding->host->missing);
        if (finding->kind == kind && !(brief && minor))
            list[count++] = finding;
    }
    qsort(list, count, sizeof *list, commonest_first);
    return list;
}

static void finding_free(void *value)
{
    struct finding *finding = value;
    free((char *)finding->note.data);
    free(finding);
}

void findings_free(struct findings *findings)
{
    hashmap_free(&findings->all, finding_free);
    hashmap_free(&findings->hosts, free);
}
