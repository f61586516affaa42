#include "proxy/dial/addr_filter.h"

#include "proxy/log/decision.h"
#include "proxy/worker.h"

struct verdict vet_address(const struct sandbox *sandbox, const struct destination *to,
                           const struct address *address)
{
    const struct network *network = &sandbox->worker->network;
    struct verdict verdict =
        policy_judge_address(sandbox->policy, to, address, network_is_own(network, address));
    if (verdict_passes(verdict) &&
        network_is_listener(network, &(struct endpoint){*address, to->port}))
        return verdict_deny(REASON_LOOP);
    return verdict;
}

struct verdict vet_answer(struct sandbox *sandbox, const struct destination *to,
                          struct answer *answer, struct address *refused)
{
    struct verdict verdicts[ANSWER_ADDRESSES_MAX] = {0};
    size_t count = answer->count;
    size_t chosen = 0; /* the first that passes; failing that, the first of the gravest */
    for (size_t i = 0; i < count; i++) {
        verdicts[i] = vet_address(sandbox, to, &answer->addresses[i]);
        bool graver =
            verdicts[i].reason == REASON_METADATA && verdicts[chosen].reason != REASON_METADATA;
        if (!verdict_passes(verdicts[chosen]) && (verdict_passes(verdicts[i]) || graver))
            chosen = i;
    }
    *refused = answer->addresses[chosen];
    answer->count = 0;
    /* One attempt is one denial: the caller's, or else the first address that is dropped. Metadata
     * always counts. */
    bool counted = !verdict_passes(verdicts[chosen]);
    for (size_t i = 0; i < count; i++) {
        if (verdict_passes(verdicts[i])) {
            answer->addresses[answer->count++] = answer->addresses[i];
        } else if (i != chosen) {
            bool is_new_alarm =
                verdicts[i].reason == REASON_METADATA && verdicts[chosen].reason != REASON_METADATA;
            entry_write(sandbox, &(struct entry){.event = EVENT_DNS,
                                                 .verdict = verdicts[i],
                                                 .to = to,
                                                 .address = &answer->addresses[i],
                                                 .detail = "dropped from the answer",
                                                 .uncounted = counted && !is_new_alarm});
            counted = true;
        }
    }
    return verdicts[chosen];
}
