#include "rules/gates.h"

#include "rules/loopback.h"
#include "rules/method.h"
#include "rules/policy.h"

const char *gate_name(enum gate gate)
{
    static const char *const names[] = {"name", "connection", "request", "address"};
    INVARIANT((size_t)gate < ARRAY_LENGTH(names));
    return names[gate];
}

static struct verdict judge_as(const struct policy *policy, struct destination *to,
                               enum protocol protocol)
{
    to->protocol = protocol;
    return policy_judge_connection(policy, to);
}

enum gates_route gates_route(const struct policy *policy, struct destination *to,
                             struct verdict *verdict)
{
    *verdict = judge_as(policy, to, PROTOCOL_TCP);
    if (verdict->decision == DECISION_ALLOW)
        return ROUTE_RAW;
    /* Prefer a protocol that a rule allows to one that only audit mode passes. */
    const enum protocol protocols[] = {protocol_of_port(to->port), PROTOCOL_TLS, PROTOCOL_HTTP};
    struct verdict verdicts[ARRAY_LENGTH(protocols)];
    size_t chosen = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(protocols); i++) {
        verdicts[i] = judge_as(policy, to, protocols[i]);
        if (verdicts[i].decision == DECISION_ALLOW) {
            chosen = i;
            break;
        }
        if (verdict_passes(verdicts[i]) && !verdict_passes(verdicts[chosen]))
            chosen = i;
    }
    for (size_t i = 0; !verdict_passes(verdicts[chosen]) && i < ARRAY_LENGTH(protocols); i++) {
        to->protocol = protocols[i];
        *verdict = verdicts[i];
        if (gates_needs_yes(policy, to, NULL))
            return ROUTE_ASK;
    }
    to->protocol = protocols[chosen];
    *verdict = verdicts[chosen];
    return verdict_passes(*verdict) ? ROUTE_READ : ROUTE_REFUSED;
}

/* For the checks that can only deny: a pass keeps the decision and the rule found earlier. */
static void apply_denial(struct gates_result *result, enum gate gate, struct verdict verdict)
{
    if (verdict_passes(verdict))
        return;
    result->verdict = verdict;
    result->gate = gate;
}

static struct gates_result judge_flow(const struct policy *policy, const struct gates_input *input)
{
    const struct destination *to = input->to;
    struct destination other = *to;
    struct gates_result result = {judge_as(policy, &other, PROTOCOL_TCP), GATE_CONNECTION, false};
    bool is_raw = result.verdict.decision == DECISION_ALLOW || to->protocol == PROTOCOL_TCP;
    if (!is_raw)
        result.verdict = policy_judge_connection(policy, to);
    if (verdict_passes(result.verdict) && input->seen && !host_equal(input->seen, &to->host)) {
        other.host = *input->seen;
        apply_denial(&result, GATE_CONNECTION, policy_judge_seen_name(policy, &other));
    }
    if (!verdict_passes(result.verdict))
        return result;
    result.inspected = !is_raw && to->protocol == PROTOCOL_TLS && policy_inspects(policy, to);
    bool is_parsed =
        input->request_is_parsed || result.inspected || (!is_raw && to->protocol == PROTOCOL_HTTP);
    if (input->request && is_parsed) {
        result.gate = GATE_REQUEST;
        result.verdict = policy_judge_request(policy, to, input->request);
    }
    return result;
}

struct gates_result gates_judge(const struct policy *policy, const struct gates_input *input)
{
    const struct destination *to = input->to;
    struct gates_result result = {.gate = GATE_NAME};
    if (input->is_lookup) {
        result.verdict = policy_judge_name(policy, &to->host);
    } else {
        result = judge_flow(policy, input);
        /* The name gate refuses nothing that would pass later, so it only says where this ended. */
        if (!verdict_passes(result.verdict) && to->host.address.version == 0 &&
            !verdict_passes(policy_judge_name(policy, &to->host)))
            result.gate = GATE_NAME;
    }
    if (verdict_passes(result.verdict) && input->address)
        apply_denial(&result, GATE_ADDRESS,
                     policy_judge_address(policy, to, input->address, input->address_is_own));
    return result;
}

struct verdict gates_judge_unasked(const struct policy *policy, const struct destination *to,
                                   const struct request_info *request)
{
    struct verdict verdict = policy_judge_connection(policy, to);
    if (request && !verdict_passes(verdict)) {
        policy = policy_approve_connection(policy, to->protocol);
        verdict = policy_judge_connection(policy, to);
    }
    return request && verdict_passes(verdict) ? policy_judge_request(policy, to, request) : verdict;
}

/* The rule for such a request would tell a person of another method than the origin acts on. */
static bool hides_its_method(const struct request_info *request)
{
    return request_has_override_or_body(request) ||
           methods_have(TEXT("PUSH,MCP," METHOD_WEBSOCKET), request->method);
}

bool gates_needs_yes(const struct policy *policy, const struct destination *to,
                     const struct request_info *request)
{
    if (!policy_asks(policy) || !to->host.length || !to->port ||
        (request && (to->protocol == PROTOCOL_TCP || hides_its_method(request))))
        return false;
    struct verdict verdict = gates_judge_unasked(policy, to, request);
    if (verdict_passes(verdict) || policy_is_quiet(policy, verdict, to, request) ||
        (host_is_loopback(&to->host) && !request && verdict.reason != REASON_ASK_RULE))
        return false;
    policy =
        request ? policy_approve_request(policy) : policy_approve_connection(policy, to->protocol);
    return verdict_passes(gates_judge_unasked(policy, to, request));
}

bool gates_name_needs_yes(const struct policy *policy, const struct host *name)
{
    if (!policy_asks(policy))
        return false;
    struct verdict verdict = policy_judge_name(policy, name);
    return !verdict_passes(verdict) &&
           !policy_is_quiet(policy, verdict, &(struct destination){.host = *name}, NULL) &&
           verdict_passes(policy_judge_name(policy_approve_connection(policy, PROTOCOL_TCP), name));
}
