#include "audit/report/findings.h"

#include "audit/read/line_reader.h"
#include "audit/tally.h"

#include <inttypes.h>
#include <stdlib.h>

/* A byte that is not printable takes four. */
#define KEY_MAX (8 * LOG_LINE_MAX)
#define SANDBOXES_SHOWN 3

enum attempt_stage {
    STAGE_LOOKUP,
    STAGE_OPENING, /* a connection whose requests are logged */
    STAGE_FINAL,
};

struct finding_host {
    struct text name;
    unsigned requests[FINDING_KINDS];
    unsigned stage[FINDING_KINDS]; /* the furthest stage of any finding */
    bool missing;
};

struct finding_sandbox {
    /* Shared by findings: "NAME (LABELS)", a NUL, and the same as JSON members. */
    const struct text *identity;
    uint64_t count;
};

static enum attempt_stage stage_of(const struct log_record *record)
{
    if (record->event == EVENT_DNS)
        return record->addr.length ? STAGE_FINAL : STAGE_LOOKUP;
    return log_record_opens_requests(record) ? STAGE_OPENING : STAGE_FINAL;
}

/* The key is the attempt, a tab, the reason, and the kind as one byte. */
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
    if (record->time_ms > finding->last_ms)
        finding->last_ms = record->time_ms;
    /* A request's further refs and tools have a count of 0, but each is a finding of its own. */
    bool is_further = record->count == 0 && record->request.action.kind != ACTION_NONE;
    tally_add(&finding->count, is_further ? 1 : record->count);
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

static void make_identity_key(const struct log_record *record, struct buffer *key)
{
    buffer_add_printable(key, record->sandbox);
    if (json_object_size(record->labels)) {
        buffer_add(key, TEXT(" ("));
        log_record_describe_labels(record, key);
        buffer_add_byte(key, ')');
    }
    buffer_add(key, TEXT("\0\"sandbox\":"));
    buffer_add_json(key, record->sandbox);
    buffer_add(key, TEXT(",\"labels\":{"));
    const char *name;
    json_t *value;
    json_object_foreach (record->labels, name, value) {
        buffer_add(key, text_ends(buffer_text(key), TEXT("{")) ? TEXT("") : TEXT(","));
        buffer_add_json(key, text_of(name));
        buffer_add_byte(key, ':');
        buffer_add_json(key, (struct text){json_string_value(value), json_string_length(value)});
    }
    buffer_add_byte(key, '}');
}

bool findings_add_sandbox(struct findings *findings, struct finding *finding,
                          const struct log_record *record)
{
    CLEANUP(buffer_free) struct buffer key = BUFFER(2 * KEY_MAX);
    make_identity_key(record, &key);
    if (key.failed)
        return false;
    const struct text *identity = hashmap_get(&findings->identities, buffer_text(&key));
    size_t i = 0;
    while (i < finding->sandbox_count && finding->sandboxes[i].identity != identity)
        i++;
    if (i == FINDING_SANDBOXES_MAX) {
        finding->more_sandboxes = true;
        return true;
    }
    if (i == finding->sandbox_count) {
        identity = tally_get(&findings->identities, buffer_text(&key), sizeof *identity);
        struct finding_sandbox *grown =
            identity ? reallocarray(finding->sandboxes, i + 1, sizeof *grown) : NULL;
        if (!grown)
            return false;
        finding->sandboxes = grown;
        grown[finding->sandbox_count++] = (struct finding_sandbox){.identity = identity};
    }
    tally_add(&finding->sandboxes[i].count, record->count);
    return true;
}

void finding_format_sandboxes(const void *row, bool json, struct buffer *out)
{
    const struct finding *finding = row;
    size_t shown = size_min(finding->sandbox_count, json ? SIZE_MAX : SANDBOXES_SHOWN);
    buffer_add(out, json ? TEXT("[") : TEXT(""));
    for (size_t i = 0; i < shown; i++) {
        struct text members = *finding->sandboxes[i].identity;
        struct text name = text_split(&members, '\0');
        buffer_add(out, i ? TEXT(", ") : TEXT(""));
        if (json)
            buffer_format(out, "{%s,\"count\":%" PRIu64 "}", members.data,
                          finding->sandboxes[i].count);
        else
            buffer_add(out, name);
    }
    if (json)
        buffer_add_byte(out, ']');
    else if (shown < finding->sandbox_count)
        buffer_format(out, " and %s%zu more", finding->more_sandboxes ? "over " : "",
                      finding->sandbox_count - shown);
}

void finding_format_programs(const void *row, bool json, struct buffer *out)
{
    const struct finding *finding = row;
    (json ? program_set_json : program_set_describe)(&finding->programs, out);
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
    program_set_free(&finding->programs);
    free(finding->sandboxes);
    free(finding);
}

void findings_free(struct findings *findings)
{
    hashmap_free(&findings->all, finding_free);
    hashmap_free(&findings->hosts, free);
    hashmap_free(&findings->identities, free);
}
