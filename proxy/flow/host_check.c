#include "proxy/flow/host_check.h"

#include <stdlib.h>

static struct verdict judge_by_deny_rules(const struct flow *flow, const struct host *seen)
{
    struct destination to = {*seen, flow->to.port, flow->to.protocol};
    struct verdict verdict = policy_judge_seen_name(flow->sandbox->policy, &to);
    return verdict_passes(verdict) ? flow->verdict : verdict;
}

static bool remember(struct flow *flow, struct text name)
{
    free(flow->seen);
    flow->seen = text_copy(name);
    return flow->seen != NULL;
}

static struct verdict judge_other(struct flow *flow, const struct host *seen, bool must_agree,
                                  const char **detail)
{
    if (!remember(flow, host_text(seen))) {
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
    bool is_bare = flow->to.host.address.version;
    struct host named;
    *detail = NULL;
    if (sni.length == 0 && is_bare)
        return flow->verdict;
    if (sni.length == 0) {
        *detail = "the TLS hello has no SNI";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    if (!host_parse(sni, &named) && !(is_bare && text_equal(sni, host_text(&flow->to.host)))) {
        remember(flow, sni);
        *detail = "the SNI is not a host name";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    if (text_equal(sni, host_text(&flow->to.host)) || host_equal(&named, &flow->to.host))
        return flow->verdict;
    *detail = "the SNI names another host";
    return judge_other(flow, &named, !is_bare || named.address.version, detail);
}

struct verdict check_sniffed_host(struct flow *flow, const struct host *seen, const char **detail)
{
    bool must_agree = flow->verdict.decision == DECISION_AUDIT && !flow->to.host.address.version;
    if (host_equal(seen, &flow->to.host))
        return flow->verdict;
    *detail = "the client named another host";
    return judge_other(flow, seen, must_agree, detail);
}

struct verdict check_request_host(struct flow *flow, const struct host *host, const char **detail)
{
    const char *sni = flow->inspected ? flow->seen : NULL;
    if (sni ? text_equal(host_text(host), text_of(sni)) : host_equal(host, &flow->to.host))
        return flow->verdict;
    if (sni || !flow->to.host.address.version || host->address.version) {
        *detail = "the request names another host";
        return verdict_deny(REASON_NAME_MISMATCH);
    }
    /* Not remembered under TLS, where flow->seen is the name that the origin must prove. */
    return flow->inspected ? judge_by_deny_rules(flow, host)
                           : judge_other(flow, host, false, detail);
}

bool recheck_claimed_host(const struct flow *flow)
{
    struct host seen;
    return !flow->seen || (host_parse(text_of(flow->seen), &seen) &&
                           verdict_passes(judge_by_deny_rules(flow, &seen)));
}
