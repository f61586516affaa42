#include "proxy/flow/host_check.h"

#include <stdlib.h>

static struct verdict judge_by_deny_rules(const struct flow *flow, const struct host *seen)
{
    struct destination to = {*seen, flow_to(flow)->port, flow_to(flow)->protocol};
    struct verdict verdict = policy_judge_seen_name(flow_policy(flow), &to);
    return verdict_passes(verdict) ? flow_verdict(flow) : verdict;
}

static struct verdict judge_other(struct flow *flow, const struct host *seen, bool must_agree,
                                  const char **detail)
{
    if (!flow_claim_host(flow, host_text(seen))) {
        *detail = "the proxy is out of memory";
        return verdict_deny(REASON_LIMIT);
    }
    if (must_agree)
        return verdict_deny(REASON_NAME_MISMATCH);
    struct verdict verdict = judge_by_deny_rules(flow, seen);
    *detail = verdict_passes(verdict) ? NULL : "by the name that the client then gave";
    return verdict;
}

struct verdict check_sni(struct flow *flow, struct text sni, const char **detail)
{
    bool is_bare = flow_to(flow)->host.address.version;
    struct host named;
    *detail = NULL;
    if (sni.length == 0 && is_bare)
        return flow_verdict(flow);
    if (sni.length == 0) {
        *detail = "the TLS hello has no SNI";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    if (!host_parse(sni, &named) &&
        !(is_bare && text_equal(sni, host_text(&flow_to(flow)->host)))) {
        bool kept UNUSED = flow_claim_host(flow, sni); /* only for the record */
        *detail = "the SNI is not a host name";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    if (text_equal(sni, host_text(&flow_to(flow)->host)) ||
        host_equal(&named, &flow_to(flow)->host))
        return flow_verdict(flow);
    *detail = "the SNI names another host";
    return judge_other(flow, &named, !is_bare || named.address.version, detail);
}

struct verdict check_sniffed_host(struct flow *flow, const struct host *seen, const char **detail)
{
    bool must_agree =
        flow_verdict(flow).decision == DECISION_AUDIT && !flow_to(flow)->host.address.version;
    if (host_equal(seen, &flow_to(flow)->host))
        return flow_verdict(flow);
    *detail = "the client named another host";
    return judge_other(flow, seen, must_agree, detail);
}

struct verdict check_request_host(struct flow *flow, const struct host *host, const char **detail)
{
    const char *sni = flow_notes(flow)->inspected ? flow_claimed_host(flow) : NULL;
    if (sni ? text_equal(host_text(host), text_of(sni)) : host_equal(host, &flow_to(flow)->host))
        return flow_verdict(flow);
    if (sni || !flow_to(flow)->host.address.version || host->address.version) {
        *detail = "the request names another host";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    /* Not remembered under TLS, where the claimed host is the name that the origin must prove. */
    return flow_notes(flow)->inspected ? judge_by_deny_rules(flow, host)
                                       : judge_other(flow, host, false, detail);
}
