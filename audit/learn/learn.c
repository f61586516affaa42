#include "audit/learn/learn.h"

#include "audit/humanize.h"
#include "audit/learn/merge.h"
#include "audit/learn/presets.h"
#include "audit/learn/rules.h"
#include "audit/tally.h"
#include "base/utf8.h"
#include "rules/build.h"
#include "rules/charset.h"

#define SUMMARY_MAX (256 * 1024)
#define INSPECTED_NAMED_MAX 200

struct policy *lesson_load(struct text text, const char *path, bool audit, struct error *error)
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

static bool is_newly_inspected(const struct site *site, const struct policy *learnt)
{
    size_t position = 0;
    for (const struct service *service; (service = hashmap_next(&site->services, &position));) {
        struct destination to = site_destination(site, service);
        if (service->tunnelled && policy_inspects(learnt, &to))
            return true;
    }
    return false;
}

static bool summarise_inspection(const struct evidence *evidence, const struct policy *learnt,
                                 struct buffer *out)
{
    CLEANUP(pointer_free) void **sites = keyed_sorted(&evidence->sites, NULL);
    uint64_t count = 0;
    for (size_t i = 0; sites && sites[i]; i++) {
        const struct site *site = sites[i];
        if (is_newly_inspected(site, learnt) && count++ < INSPECTED_NAMED_MAX)
            buffer_format(out, "%s was tunnelled, and would now be inspected\n", site->name.data);
    }
    if (count > INSPECTED_NAMED_MAX)
        buffer_format(out, "and so would %s; 'postern replay' lists them\n",
                      amount_of(count - INSPECTED_NAMED_MAX, "more host").text);
    if (count)
        buffer_add(out, TEXT("a tunnel's requests are not in the log: learn under --inspect to "
                             "check them, or with 'postern learn --no-presets' to keep tunnels\n"));
    return sites;
}

static void summarise_count(struct buffer *out, uint64_t count, const char *noun, const char *fate)
{
    if (count)
        buffer_format(out, "%s %s\n", amount_of(count, noun).text, fate);
}

static void summarise(const struct evidence *evidence, const struct proposal *proposal,
                      const struct policy *learnt, struct buffer *out)
{
    buffer_format(out, "learnt %s and %s\n", amount_of(proposal->presets.count, "preset").text,
                  amount_of(proposal->rules.count, "rule").text);
    summarise_count(out, proposal->to_review, "line", "to look at, marked REVIEW");
    summarise_count(out, proposal->held.count, "rule", "left as a comment, marked NOT LEARNT");
    summarise_count(out, evidence->metadata, "attempt",
                    "on a metadata service, which is never learnt; see 'postern report'");
    summarise_count(out, evidence->barred, "attempt", "that the existing policy forbids");
    summarise_count(out, evidence->unsupported, "packet",
                    "of UDP, ICMP or the like, which no rule can allow");
    summarise_count(out, evidence->lost, "record", "lost, so the policy may be incomplete");
    if (policy_mode(learnt) == MODE_AUDIT)
        buffer_add(out, TEXT("the policy says 'mode: audit'; remove that to enforce it\n"));
}

static bool conclude(struct lesson *lesson, struct evidence *evidence, struct error *error)
{
    CLEANUP(proposal_free) struct proposal proposal = proposal_empty();
    if ((!lesson->no_presets && !propose_presets(evidence, &proposal, error)) ||
        !propose_rules(evidence, &proposal, error))
        return false;
    if (proposal_failed(&proposal))
        return error_set(error, "there is too much to learn; select fewer sandboxes or less time");
    CLEANUP(buffer_free) struct buffer decoded = BUFFER(POLICY_TEXT_MAX);
    bool utf16 = !utf8_valid(lesson->existing) || text_has(lesson->existing, '\0');
    if ((utf16 && !charset_to_utf8(lesson->existing, &decoded, error)) ||
        !merge_proposal(utf16 ? buffer_text(&decoded) : lesson->existing, &proposal,
                        &lesson->policy, error))
        return error_prefix(error, "cannot add to %s", lesson->path);
    CLEANUP(policy_cleanup)
    struct policy *learnt = lesson_load(buffer_text(&lesson->policy), lesson->path, false, error);
    if (!learnt) {
        error_prefix(error, "the learnt policy would not load, so nothing was written");
        return error_remedy(error, "print it with 'postern learn' and merge it by hand");
    }
    summarise(evidence, &proposal, learnt, &lesson->summary);
    return summarise_inspection(evidence, learnt, &lesson->summary) || error_memory(error);
}

bool lesson_learn(struct lesson *lesson, struct log_input *input, struct error *error)
{
    lesson->policy = BUFFER(POLICY_TEXT_MAX);
    lesson->summary = BUFFER(SUMMARY_MAX);
    CLEANUP(policy_cleanup)
    struct policy *existing = lesson_load(lesson->existing, lesson->path, true, error);
    CLEANUP(evidence_free) struct evidence evidence = {.existing = existing};
    return existing && log_input_read(input, evidence_add, &evidence, error) &&
           log_input_found_some(input, error) && conclude(lesson, &evidence, error);
}

void lesson_tell(const struct lesson *lesson)
{
    for (struct text lines = buffer_text(&lesson->summary); lines.length;) {
        struct text line = text_split(&lines, '\n');
        warn_user("%.*s", TEXT_ARGUMENTS(line));
    }
}

void lesson_free(struct lesson *lesson)
{
    buffer_free(&lesson->policy);
    buffer_free(&lesson->summary);
}
