#include "audit/learn/save.h"

#include "audit/learn/merge.h"
#include "audit/learn/output_file.h"
#include "rules/rule.h"

#include <string.h>
#include <time.h>

/* With `preset`, looks for the preset; otherwise for an allow rule that no preset brought. */
static bool policy_lists(const struct policy *policy, const char *item, bool preset)
{
    struct rule_summary rule;
    for (size_t position = 0; policy_next_rule(policy, &position, &rule);)
        if (preset ? rule.preset && strcmp(rule.preset, item) == 0
                   : !rule.preset && !rule.denies && strcmp(rule.text, item) == 0)
            return true;
    return false;
}

static void propose_once(struct proposal_list *list, const char *item, const struct buffer *note)
{
    struct text lines = buffer_text(&list->lines);
    for (struct text value, ignored; proposal_next(&lines, &value, &ignored);)
        if (text_equal(value, text_of(item)))
            return;
    CLEANUP(buffer_free) struct buffer value = BUFFER(RULE_LENGTH_MAX);
    buffer_add(&value, text_of(item));
    proposal_add(list, &value, note);
}

static bool propose(const struct policy *existing, const struct policy_additions *additions,
                    struct proposal *proposal, struct error *error)
{
    char date[16] = "";
    struct tm now;
    if (localtime_r(&(time_t){time(NULL)}, &now))
        (void)strftime(date, sizeof date, ", %F", &now);
    CLEANUP(buffer_free) struct buffer note = BUFFER(NOTE_LENGTH_MAX);
    buffer_format(&note, "%s%s", additions->note, date);
    for (const char *const *typed = additions->rules; typed && *typed; typed++) {
        CLEANUP(pointer_free) struct rule *rule = rule_parse(text_of(*typed), error);
        if (!rule)
            return false;
        if (!policy_lists(existing, rule->text, false))
            propose_once(&proposal->rules, rule->text, &note);
    }
    for (const char *const *preset = additions->presets; preset && *preset; preset++)
        if (!policy_lists(existing, *preset, true))
            propose_once(&proposal->presets, *preset, &note);
    return !proposal_failed(proposal) || error_memory(error);
}

static bool add_to_target(struct learn_target *target, const struct policy_additions *additions,
                          struct error *error)
{
    CLEANUP(learn_job_free) struct learn_job job = learn_target_job(target);
    CLEANUP(proposal_free) struct proposal proposal = proposal_empty();
    CLEANUP(policy_cleanup)
    struct policy *existing = learn_load_policy(job.existing, job.path, false, error);
    if (!existing || !propose(existing, additions, &proposal, error))
        return false;
    if (!proposal.rules.count && !proposal.presets.count)
        return true;
    job.policy = BUFFER(POLICY_TEXT_MAX);
    /* The heading that an empty file would get says that its rules were learnt. */
    struct text old = text_trim(job.existing).length ? job.existing : TEXT("version: 1\n");
    if (!merge_proposal(old, &proposal, &job.policy, error))
        return false;
    CLEANUP(policy_cleanup)
    struct policy *result = learn_load_policy(buffer_text(&job.policy), job.path, false, error);
    return result && learn_target_overwrite(target, buffer_text(&job.policy), error);
}

bool policy_file_add(const char *path, const struct policy_additions *additions,
                     struct error *error)
{
    struct learn_target *target = learn_target_open(path, error);
    bool added = target && add_to_target(target, additions, error);
    learn_target_free(target);
    return added || error_prefix(error, "cannot add to %s", path);
}
