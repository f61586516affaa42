#include "audit/learn/learn.h"

#include "audit/humanize.h"
#include "audit/learn/merge.h"
#include "audit/learn/presets.h"
#include "audit/learn/rules.h"
#include "audit/tally.h"
#include "rules/load.h"

#include <inttypes.h>

#define ADDITIONS_NAMED_MAX 200
#define INSPECTED_NAMED_MAX 200

struct policy *learn_load_policy(struct text text, const char *path, bool audit,
                                 struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = builder_new();
    if (!builder) {
        error_memory(error);
        return NULL;
    }
    if (!builder_yaml(builder, text, path, error))
        return NULL;
    if (audit)
        builder_set_mode(builder, MODE_AUDIT);
    return builder_finish(&builder, error);
}

static bool is_newly_inspected(const struct observed_host *host, const struct policy *learnt)
{
    size_t position = 0;
    for (const struct observed_service *service;
         (service = hashmap_next(&host->services, &position));) {
        struct destination to = observed_destination(host, service);
        if (service->tunnelled && policy_inspects(learnt, &to))
            return true;
    }
    return false;
}

static bool summarise_inspection(const struct observed *observed, const struct policy *learnt,
                                 struct buffer *out)
{
    CLEANUP(pointer_free) void **hosts = tally_sorted(&observed->hosts, NULL);
    uint64_t count = 0;
    for (size_t i = 0; hosts && hosts[i]; i++) {
        const struct observed_host *host = hosts[i];
        if (is_newly_inspected(host, learnt) && count++ < INSPECTED_NAMED_MAX)
            buffer_format(out, "%s was tunnelled, and would now be inspected\n", host->name.data);
    }
    if (count > INSPECTED_NAMED_MAX)
        buffer_format(out, "and so would %s; 'postern replay' lists them\n",
                      humanize_count(count - INSPECTED_NAMED_MAX, "more host").text);
    if (count)
        buffer_add(out, TEXT("a tunnel's requests are not in the log: learn under --inspect to "
                             "check them, or with 'postern learn --no-presets' to keep tunnels\n"));
    return hosts;
}

static void summarise_count(struct buffer *out, uint64_t count, const char *noun, const char *fate)
{
    if (count)
        buffer_format(out, "%s %s\n", humanize_count(count, noun).text, fate);
}

static void summarise_additions(const struct proposal_list *list, const char *noun,
                                struct buffer *out)
{
    struct text lines = buffer_text(&list->lines);
    struct text value;
    struct text note;
    for (size_t i = 0; i < ADDITIONS_NAMED_MAX && proposal_next(&lines, &value, &note); i++) {
        struct text concern = text_skip(note, text_find_text(note, TEXT(REVIEW_MARK)));
        buffer_format(out, "  %s %.*s%.*s\n", noun, TEXT_ARGUMENTS(value), TEXT_ARGUMENTS(concern));
    }
    if (list->count > ADDITIONS_NAMED_MAX)
        buffer_format(out, "  and %" PRIu64 " more\n", list->count - ADDITIONS_NAMED_MAX);
}

static void summarise_unfinished(const struct observed *observed, struct buffer *out)
{
    if (observed->failures)
        buffer_format(
            out, "warning: %s failed, %swith status %" PRIu64 ", so the policy may be incomplete\n",
            humanize_count(observed->failures, "run").text,
            observed->failures > 1 ? "the last " : "", observed->failed_status);
    if (observed->starts > observed->stops)
        buffer_format(out, "warning: %s had not stopped, so the policy may be incomplete\n",
                      humanize_count(observed->starts - observed->stops, "run").text);
}

static void summarise(const struct observed *observed, const struct proposal *proposal,
                      const struct policy *learnt, struct buffer *out)
{
    buffer_format(out, "learnt %s and %s\n", humanize_count(proposal->presets.count, "preset").text,
                  humanize_count(proposal->rules.count, "rule").text);
    summarise_additions(&proposal->presets, "preset", out);
    summarise_additions(&proposal->rules, "rule", out);
    summarise_unfinished(observed, out);
    summarise_count(out, proposal->to_review, "line", "to look at, marked REVIEW");
    summarise_count(out, proposal->commented.count, "rule", "left as a comment, marked NOT LEARNT");
    summarise_count(out, observed->metadata, "attempt",
                    "on a metadata service, which is never learnt; see 'postern report'");
    summarise_count(out, observed->forbidden, "attempt", "that the existing policy forbids");
    summarise_count(out, observed->unsupported, "packet",
                    "of UDP, ICMP or the like, which no rule can allow");
    summarise_count(out, observed->lost, "record", "lost, so the policy may be incomplete");
    if (policy_mode(learnt) == MODE_AUDIT)
        buffer_add(out, TEXT("the policy says 'mode: audit'; remove that to enforce it\n"));
}

static bool propose_and_merge(struct learn_job *job, struct observed *observed, struct error *error)
{
    CLEANUP(proposal_free) struct proposal proposal = proposal_empty();
    if ((!job->no_presets && !propose_presets(observed, &proposal, error)) ||
        !propose_rules(observed, &proposal, error))
        return false;
    if (proposal_failed(&proposal))
        return error_set(error, "there is too much to learn; select fewer sandboxes or less time");
    if (!merge_proposal(job->existing, &proposal, &job->policy, error))
        return error_prefix(error, "cannot add to %s", job->path);
    CLEANUP(policy_cleanup)
    struct policy *learnt = learn_load_policy(buffer_text(&job->policy), job->path, false, error);
    if (!learnt) {
        error_prefix(error, "the learnt policy would not load, so nothing was written");
        return error_remedy(error, "print it with 'postern learn' and merge it by hand");
    }
    summarise(observed, &proposal, learnt, &job->summary);
    return summarise_inspection(observed, learnt, &job->summary) || error_memory(error);
}

bool learn_job_run(struct learn_job *job, struct log_input *input, struct error *error)
{
    job->policy = BUFFER(POLICY_TEXT_MAX);
    job->summary = BUFFER(LEARN_SUMMARY_MAX);
    CLEANUP(policy_cleanup)
    struct policy *existing = learn_load_policy(job->existing, job->path, true, error);
    CLEANUP(observed_free) struct observed observed = {.existing = existing};
    return existing && log_input_read(input, observed_add, &observed, error) &&
           log_input_check_selected(input, error) && propose_and_merge(job, &observed, error);
}

static bool serialize_text(struct text text, const char *path, struct buffer *out,
                           struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = builder_new();
    if (!builder)
        return error_memory(error);
    builder_keep_optional(builder);
    CLEANUP(policy_cleanup)
    struct policy *policy =
        builder_yaml(builder, text, path, error) ? builder_finish(&builder, error) : NULL;
    if (policy)
        policy_serialize(policy, out);
    return policy && (!out->failed || error_memory(error));
}

/* Canonical texts are sorted, so the old lines must come in the new text in their order. */
bool learn_job_check(const struct learn_job *job, struct error *error)
{
    CLEANUP(buffer_free) struct buffer before = BUFFER(2 * POLICY_TEXT_MAX);
    CLEANUP(buffer_free) struct buffer after = BUFFER(2 * POLICY_TEXT_MAX);
    if (!serialize_text(job->existing, job->path, &before, error) ||
        !serialize_text(buffer_text(&job->policy), job->path, &after, error))
        return false;
    struct text old = buffer_text(&before), key = {0}, old_key = {0};
    bool only_adds = true;
    for (struct text new = buffer_text(&after); new.length &&only_adds;) {
        struct text line = text_split(&new, '\n'), old_rest = old;
        struct text old_line = text_split(&old_rest, '\n');
        key = text_starts(line, TEXT(" ")) ? key : line;
        old_key = text_starts(old_line, TEXT(" ")) ? old_key : old_line;
        if (text_equal(line, old_line) && text_equal(key, old_key))
            old = old_rest;
        else
            only_adds = text_equal(key, TEXT("allow:")) || text_equal(key, TEXT("deny:"));
    }
    return (only_adds && old.length == 0) ||
           error_set(error, "the process that reads the log did more than add rules");
}

void learn_job_print_summary(const struct learn_job *job)
{
    for (struct text lines = buffer_text(&job->summary); lines.length;) {
        struct text line = text_split(&lines, '\n');
        warn_user("%.*s", TEXT_ARGUMENTS(line));
    }
}

void learn_job_free(struct learn_job *job)
{
    buffer_free(&job->policy);
    buffer_free(&job->summary);
}
