#include "rules/simulate.h"

static void try_protocol(const struct policy *policy, struct simulation *trial)
{
    struct refusal *outcome = &trial->outcome;
    struct destination raw = *outcome->to;
    raw.protocol = PROTOCOL_TCP;
    trial->gate = "connection";
    outcome->verdict = policy_judge_connection(policy, &raw);
    if (outcome->verdict.decision == DECISION_ALLOW || !outcome->request)
        return;
    outcome->verdict = policy_judge_connection(policy, outcome->to);
    if (!verdict_passes(outcome->verdict))
        return;
    trial->inspected =
        outcome->to->protocol == PROTOCOL_TLS && policy_inspects(policy, outcome->to);
    if (trial->inspected || outcome->to->protocol == PROTOCOL_HTTP) {
        trial->gate = "request";
        outcome->verdict = policy_judge_request(policy, outcome->to, outcome->request);
    }
}

struct simulation policy_simulate(const struct policy *policy, const struct destination *to,
                                  const struct request_info *request, const struct address *address)
{
    bool is_bare = to->host.address.version != 0;
    struct simulation trial = {
        .outcome = {.to = to, .request = request, .address = is_bare ? &to->host.address : address},
    };
    try_protocol(policy, &trial);
    /* The name gate refuses nothing that would pass later, so it only says where this stopped. */
    if (!is_bare && !verdict_passes(policy_judge_name(policy, &to->host)))
        trial.gate = "name";
    if (!verdict_passes(trial.outcome.verdict) || !trial.outcome.address)
        return trial;
    struct verdict verdict = policy_judge_address(policy, to, trial.outcome.address, false);
    if (!verdict_passes(verdict)) {
        trial.gate = "address";
        trial.outcome.verdict = verdict;
    }
    return trial;
}
