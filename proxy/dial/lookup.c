#include "proxy/dial/lookup.h"

#include "proxy/log/decision.h"
#include "proxy/worker.h"

static const struct answer *lookup_fail(struct lookup *lookup, const char *detail)
{
    lookup->phase = LOOKUP_ASKING;
    lookup->request.answer = (struct answer){.detail = detail};
    return &lookup->request.answer;
}

static bool lookup_log(struct sandbox *sandbox, const struct host *name)
{
    struct entry entry = {.event = EVENT_DNS,
                          .verdict = policy_judge_name(sandbox->policy, name),
                          .to = &(struct destination){.host = *name}};
    return entry_write(sandbox, &entry) && verdict_passes(entry.verdict);
}

const struct answer *lookup_step(struct lookup *lookup, struct sandbox *sandbox,
                                 const struct host *name, struct task *owner)
{
    struct journal *journal = &sandbox->worker->journal;
    if (lookup->phase == LOOKUP_NEW) {
        if (!lookup->by_parent && dns_cache_find(&sandbox->pins, name, &lookup->request.answer)) {
            lookup->phase = LOOKUP_ASKING;
            return &lookup->request.answer;
        }
        if (!lookup->logged && !lookup_log(sandbox, name))
            return lookup_fail(lookup, "the look-up was not allowed");
        lookup->mark = journal_mark(journal);
        lookup->phase = LOOKUP_LOGGING;
    }
    if (lookup->phase == LOOKUP_LOGGING) {
        enum journal_progress progress = journal_await(journal, lookup->mark, owner);
        if (progress == JOURNAL_PENDING)
            return NULL;
        if (progress == JOURNAL_FAILED)
            return lookup_fail(lookup, "the log cannot be written");
        if (sandbox->cut || !verdict_passes(policy_judge_name(sandbox->policy, name)))
            return lookup_fail(lookup, "the look-up is no longer allowed");
        lookup->phase = LOOKUP_ASKING;
        lookup->request.owner = owner;
        if (lookup->by_parent)
            lookup->request.answer = (struct answer){.kind = ANSWER_FOUND};
        else
            dns_cache_ask(&sandbox->pins, name, &lookup->request);
    }
    return list_linked(&lookup->request.link) ? NULL : &lookup->request.answer;
}

void lookup_cancel(struct lookup *lookup)
{
    list_remove(&lookup->request.link);
}

void lookup_describe_failure(const struct sandbox *sandbox, const struct host *name,
                             const struct answer *answer, struct error *words)
{
    const char *advice = "";
    if (answer->kind == ANSWER_NOT_FOUND && !text_has(host_text(name), '.'))
        advice = "; no search domain is tried, so use the full name";
    else if (network_parent_for(&sandbox->worker->network, name, 0, NULL))
        advice = "; if only the parent proxy can resolve it, add --parent-dial unresolved";
    if (answer->kind == ANSWER_NOT_FOUND)
        error_set(words, "the name has no address%s", advice);
    else
        error_set(words, "the look-up failed: %s%s", answer->detail, advice);
}
