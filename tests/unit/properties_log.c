#include "tests/unit/properties_log.h"

#include "audit/learn/learn.h"
#include "audit/read/pretty.h"
#include "audit/read/record_query.h"
#include "audit/report/html.h"
#include "audit/report/print.h"
#include "audit/report/replay.h"
#include "base/file.h"
#include "rules/addr_class.h"

#include <jansson.h>
#include <stdlib.h>

#define ROOM (64U * 1024 * 1024)

struct log_file {
    int fd;
    char path[64];
    const char *paths[1];
    struct log_input input;
};

static void log_file_open(struct log_file *file, struct text content)
{
    struct error error;
    file->fd = blob_make(content, &error);
    INVARIANT(file->fd >= 0);
    (void)snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->fd);
    file->paths[0] = file->path;
    file->input = (struct log_input){.paths = file->paths, .path_count = 1};
}

static void log_file_close(struct log_file *file)
{
    fd_close(&file->fd);
}

static bool contains(struct text text, struct text part)
{
    return text_find_text(text, part) < text.length;
}

static void check_printable(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        INVARIANT(text.data[i] == '\n' || (text.data[i] >= ' ' && text.data[i] <= '~'));
}

static struct policy *load(struct text text, bool audit)
{
    struct error error;
    struct policy *policy = learn_load_policy(text, "learnt", audit, &error);
    if (!policy)
        warn_user("%s", error.message);
    INVARIANT(policy);
    return policy;
}

static struct policy *load_uncommented(struct text lines)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(ROOM);
    while (lines.length) {
        struct text line = text_split(&lines, '\n');
        size_t mark = text_find(line, '#');
        bool held = contains(line, TEXT("# NOT LEARNT: "));
        buffer_add(&text, held ? text_head(line, mark) : line);
        buffer_add(&text, held ? text_skip(line, mark + 2) : TEXT(""));
        buffer_add_byte(&text, '\n');
    }
    return load(buffer_text(&text), false);
}

struct check {
    struct policy *existing, *learnt, *uncommented;
    struct hashmap metadata_hosts;
    size_t checked;
};

static bool note_metadata(void *context, const struct log_record *record,
                          UNUSED struct error *error)
{
    struct check *check = context;
    struct record_query query;
    if (!log_record_depends_on_policy(record) || !record_query_init(record, &query) ||
        (record->reason != REASON_METADATA &&
         !(query.address.version && address_classify(&query.address) == ADDRESS_METADATA)) ||
        hashmap_get(&check->metadata_hosts, host_text(&query.to.host)))
        return true;
    char *name = text_copy(host_text(&query.to.host));
    return name && hashmap_put(&check->metadata_hosts, text_of(name), name);
}

static bool allows(const struct policy *policy, const struct record_query *query)
{
    return record_query_judge(query, policy).verdict.decision == DECISION_ALLOW;
}

static bool check_record(void *context, const struct log_record *record, UNUSED struct error *error)
{
    struct check *check = context;
    struct record_query query;
    if (!log_record_depends_on_policy(record) || !record_query_init(record, &query) || query.lookup)
        return true;
    struct verdict before = record_query_judge(&query, check->existing).verdict;
    query.address.version = 0;
    bool metadata = hashmap_get(&check->metadata_hosts, host_text(&query.to.host));
    if (metadata || query.to.host.address.version)
        INVARIANT(allows(check->learnt, &query) == allows(check->existing, &query));
    if (metadata || record->reason == REASON_DENY_RULE ||
        (before.decision == DECISION_DENY && before.reason != REASON_INTERNAL))
        return true;
    if (!allows(check->uncommented, &query))
        warn_user("not allowed: %s:%u %.*s %.*s", query.to.host.text, query.to.port,
                  TEXT_ARGUMENTS(record->request.method), TEXT_ARGUMENTS(record->request.path));
    INVARIANT(allows(check->uncommented, &query));
    check->checked++;
    return true;
}

static void check_nothing_more_is_learnt(struct log_input *input, struct text learnt)
{
    struct error error;
    CLEANUP(learn_job_free) struct learn_job again = {.existing = learnt, .path = "learnt"};
    INVARIANT(learn_job_run(&again, input, &error));
    if (!text_starts(buffer_text(&again.summary), TEXT("learnt 0 presets and 0 rules"))) {
        warn_user("%.*s", TEXT_ARGUMENTS(learnt));
        warn_user("%.*s", TEXT_ARGUMENTS(buffer_text(&again.policy)));
    }
    INVARIANT(text_starts(buffer_text(&again.summary), TEXT("learnt 0 presets and 0 rules")));
}

static bool ignore_record(UNUSED void *context, UNUSED const struct log_record *record,
                          UNUSED struct error *error)
{
    return true;
}

size_t property_learnt_policy(struct text log, struct text existing)
{
    struct error error;
    CLEANUP(log_file_close) struct log_file file;
    log_file_open(&file, log);
    if (!log_input_read(&file.input, ignore_record, NULL, &error) || !file.input.records)
        return 0;
    CLEANUP(learn_job_free) struct learn_job job = {.existing = existing, .path = "existing"};
    INVARIANT(learn_job_run(&job, &file.input, &error));
    struct text learnt = buffer_text(&job.policy);
    check_printable(learnt);
    /* Past their limit, not all comments are there to be made rules. */
    if (contains(learnt, TEXT("more such rule")))
        return 0;
    struct check check = {
        .existing = load(existing, true), load(learnt, false), load_uncommented(learnt)};
    INVARIANT(policy_mode(check.learnt) == MODE_ENFORCE);
    INVARIANT(log_input_read(&file.input, note_metadata, &check, &error));
    INVARIANT(log_input_read(&file.input, check_record, &check, &error));
    check_nothing_more_is_learnt(&file.input, learnt);
    policy_release(check.existing);
    policy_release(check.learnt);
    policy_release(check.uncommented);
    hashmap_free(&check.metadata_hosts, free);
    return check.checked;
}

struct readers {
    struct summary summary;
    struct replay replay;
    struct buffer lines;
};

static bool feed_readers(void *context, const struct log_record *record, struct error *error)
{
    struct readers *readers = context;
    pretty_record(record, false, &readers->lines);
    INVARIANT(summary_add(&readers->summary, record, error));
    INVARIANT(replay_add(&readers->replay, record, error));
    return true;
}

static bool print_table(const struct summary *summary, FILE *out)
{
    return summary_print(summary, SIZE_MAX, out);
}

static bool print_markdown(const struct summary *summary, FILE *out)
{
    return summary_print_markdown(summary, SIZE_MAX, out);
}

static char *printed(bool (*print)(const struct summary *, FILE *), const struct summary *summary)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    INVARIANT(out && print(summary, out) && fclose(out) == 0);
    check_printable((struct text){text, length});
    return text;
}

static void check_reports(const struct summary *summary)
{
    free(printed(print_table, summary));
    free(printed(print_markdown, summary));
    CLEANUP(pointer_free) char *json = printed(summary_print_json, summary);
    json_auto_t *parsed = json_loads(json, JSON_ALLOW_NUL, NULL);
    INVARIANT(parsed);
    CLEANUP(pointer_free) char *page = printed(html_write, summary);
    struct text text = text_of(page);
    text = text_skip(text, text_find_text(text, TEXT("<script")) + 1);
    INVARIANT(!contains(text, TEXT("<script")));
}

bool property_log(struct text log)
{
    struct error error;
    CLEANUP(log_file_close) struct log_file file;
    log_file_open(&file, log);
    CLEANUP(policy_cleanup)
    struct policy *policy = load(TEXT("allow: [a.test, GET b.test/x/**]\ndeny: c.test\n"), false);
    struct readers readers = {.replay.policy = policy, .lines = BUFFER(ROOM)};
    bool accepted = log_input_read(&file.input, feed_readers, &readers, &error);
    INVARIANT(summary_finish(&readers.summary, &error) && replay_finish(&readers.replay, &error));
    check_printable(buffer_text(&readers.lines));
    check_reports(&readers.summary);
    summary_free(&readers.summary);
    replay_free(&readers.replay);
    buffer_free(&readers.lines);
    property_learnt_policy(log, TEXT(""));
    return accepted;
}
