#include "audit/findings.h"

#include "audit/humanize.h"
#include "audit/read/line_reader.h"
#include "audit/tally.h"

#include <stdlib.h>

/* A byte that is not printable takes four. */
#define KEY_MAX (8 * SOURCE_LINE_MAX)

enum flow_ops {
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

static enum flow_ops stage_of(const struct entry *entry)
{
    if (entry->event == EVENT_DNS)
        return entry->addr.length ? STAGE_FINAL : STAGE_LOOKUP;
    return entry_opens_requests(entry) ? STAGE_OPENING : STAGE_FINAL;
}

/* What was tried, a tab, the reason, and the kind as one byte. */
static void make_key(struct buffer *key, unsigned kind, const struct entry *entry,
                     const char *reason, bool lumped)
{
    buffer_truncate(key, 0);
    if (lumped) {
        buffer_add(key, TEXT("other requests to "));
        entry_describe_place(entry, key);
    } else {
        entry_describe(entry, key);
    }
    buffer_add_byte(key, '\t');
    buffer_add(key, text_of(reason));
    buffer_add_byte(key, (uint8_t)kind);
}

static void finding_count(struct finding *finding, const struct entry *entry)
{
    if (finding->count == 0 || entry->moment < finding->first)
        finding->first = entry->moment;
    if (entry->moment > finding->last)
        finding->last = entry->moment;
    amount_add(&finding->count, entry->count);
    if (stage_of(entry) > finding->stage)
        finding->stage = stage_of(entry);
    if (finding->stage > finding->host->stage[finding->kind])
        finding->host->stage[finding->kind] = finding->stage;
}

struct finding *findings_add(struct findings *findings, unsigned kind, const struct entry *entry,
                             const char *reason)
{
    struct finding_host *host =
        keyed_get(&findings->hosts, entry->host.length ? entry->host : entry->addr, sizeof *host);
    if (!host)
        return NULL;
    CLEANUP(buffer_free) struct buffer key = BUFFER(KEY_MAX);
    make_key(&key, kind, entry, reason, false);
    bool new_request =
        entry->event == EVENT_REQUEST && !hashmap_get(&findings->all, buffer_text(&key));
    bool lumped = new_request && host->requests[kind] == FINDING_REQUESTS_MAX;
    if (lumped)
        make_key(&key, kind, entry, reason, true);
    host->requests[kind] += new_request && !lumped;
    struct finding *finding =
        key.failed ? NULL : keyed_get(&findings->all, buffer_text(&key), sizeof *finding);
    if (!finding)
        return NULL;
    finding->reason = text_head(finding->key, finding->key.length - 1);
    finding->what = text_split(&finding->reason, '\t');
    finding->kind = kind;
    finding->lumped = lumped;
    finding->host = host;
    finding_count(finding, entry);
    return finding;
}

bool finding_remark(struct finding *finding, struct text remark)
{
    if (!finding->remark.data)
        finding->remark = text_of(text_copy(remark));
    return finding->remark.data;
}

void findings_note_missing(struct findings *findings, const struct entry *entry)
{
    struct finding_host *host = hashmap_get(&findings->hosts, entry->host);
    if (host)
        host->missing = true;
}

static int commonest_first(const void *a, const void *b)
{
    const struct finding *first = *(void *const *)a;
    const struct finding *second = *(void *const *)b;
    if (first->count != second->count)
        return first->count > second->count ? -1 : 1;
    return keyed_compare(a, b);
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
    free((char *)finding->remark.data);
    free(finding);
}

void findings_free(struct findings *findings)
{
    hashmap_free(&findings->all, finding_free);
    hashmap_free(&findings->hosts, free);
}
