#include "rules/eval.h"

#include "rules/addr_class.h"
#include "rules/layer.h"
#include "rules/match_http.h"

static struct search search_in(const struct policy *policy, enum rule_list list,
                               const struct host *host)
{
    return (struct search){.sets = policy->lists[list],
                           .set_count = policy->layer_count,
                           .host = host,
                           .broad = list == LIST_DENY};
}

/* An internal address is allowed only by a range that is wholly internal. */
static struct search search_allows(const struct policy *policy, const struct host *host)
{
    struct search search = search_in(policy, LIST_ALLOW, host);
    search.internal_only =
        host->address.version != 0 && address_classify(&host->address) != ADDRESS_PUBLIC;
    return search;
}

static struct verdict allowed_by(const struct rule *rule)
{
    return (struct verdict){DECISION_ALLOW, REASON_RULE, rule ? rule->text : NULL};
}

static struct verdict denied_by(const struct rule *rule)
{
    return (struct verdict){DECISION_DENY, REASON_DENY_RULE, rule->text};
}

/* What no rule allows: `enforced`, unless the policy only audits. */
static struct verdict unallowed(const struct policy *policy, struct verdict enforced)
{
    if (policy_mode(policy) == MODE_AUDIT)
        return (struct verdict){.decision = DECISION_AUDIT, .reason = REASON_NO_RULE};
    return enforced;
}

/* A deny rule for all of a port. Port 0 finds only a rule for all ports. */
static const struct rule *find_whole_deny(const struct policy *policy, const struct host *host,
                                          uint16_t port)
{
    struct search search = search_in(policy, LIST_DENY, host);
    for (const struct rule *site; (site = search_next(&search));) {
        if (!rule_is_narrow(site) && rule_denies_port(site, port))
            return site;
    }
    return NULL;
}

/*
 * A deny rule for a name or address other than the one that was dialled. Requests are not judged
 * against that one, so a rule with a method or path closes all of it. `*` needs no such care, as
 * it covers what was dialled too.
 */
static const struct rule *find_alias_deny(const struct policy *policy, const struct host *alias,
                                          uint16_t port)
{
    struct search search = search_in(policy, LIST_DENY, alias);
    for (const struct rule *site; (site = search_next(&search));) {
        if (rule_denies_port(site, port) && !(site->kind == HOST_ANY && rule_is_narrow(site)))
            return site;
    }
    return NULL;
}

/*
 * A deny rule or a secret's rule that needs to see the requests on this port. A rule that names no
 * port claims only the web's ports from a flow of any bytes, so that ssh to the same host works.
 */
static const struct rule *find_watcher(const struct policy *policy, const struct destination *to)
{
    bool is_raw = to->protocol == PROTOCOL_TCP;
    struct search search = search_in(policy, LIST_DENY, &to->host);
    for (const struct rule *site; (site = search_next(&search));) {
        if (rule_is_narrow(site) &&
            (is_raw ? rule_has_port(site, to->port) : rule_denies_port(site, to->port)))
            return site;
    }
    for (size_t i = 0, count = policy_secret_count(policy); i < count; i++) {
        struct secret secret = policy_secret(policy, i);
        search = (struct search){.sets = &secret.to, .set_count = 1, .host = &to->host};
        for (const struct rule *site; (site = search_next(&search));) {
            bool is_web = !is_raw || protocol_of_port(to->port) != PROTOCOL_TCP;
            if (rule_has_port(site, to->port) || (secret.exclusive && is_web))
                return site;
        }
    }
    return NULL;
}

/* The deny rule that leaves nothing of an allow rule's ports, or NULL. */
static const struct rule *find_closing_deny(const struct policy *policy, const struct host *name,
                                            const struct rule *allow)
{
    if (allow->port != 0)
        return find_whole_deny(policy, name, allow->port);
    return find_whole_deny(policy, name, PORT_HTTP) ? find_whole_deny(policy, name, PORT_HTTPS)
                                                    : NULL;
}

struct verdict policy_judge_name(const struct policy *policy, const struct host *name)
{
    const struct rule *deny = find_whole_deny(policy, name, 0);
    if (deny)
        return denied_by(deny);
    struct search search = search_allows(policy, name);
    for (const struct rule *site; (site = search_next(&search));) {
        deny = find_closing_deny(policy, name, site);
        if (!deny)
            return allowed_by(site);
    }
    return unallowed(policy, deny ? denied_by(deny) : verdict_deny(REASON_NO_RULE));
}

/* The allow rule, or `internal` entry, that lets `to` be dialled at an internal address. */
static const struct rule *find_opening(const struct policy *policy, const struct destination *to,
                                       const struct address *address)
{
    bool is_bare = to->host.address.version != 0;
    struct address inner = address_unwrap(address);
    struct search search = search_in(policy, is_bare ? LIST_ALLOW : LIST_INTERNAL, &to->host);
    search.set_count = policy->opening_count;
    for (const struct rule *site; (site = search_next(&search));) {
        if (!range_contains(&site->range, &inner))
            continue;
        /* One address alone is wholly internal when it is this machine's own. */
        bool is_wholly_internal = site->range.prefix == address_size(&inner) * 8 ||
                                  range_classify(&site->range) != ADDRESS_PUBLIC;
        if (!is_bare || (is_wholly_internal && rule_has_port(site, to->port)))
            return site;
    }
    return NULL;
}

struct verdict policy_judge_address(const struct policy *policy, const struct destination *to,
                                    const struct address *address, bool own)
{
    enum address_class class = address_classify(address);
    if (class == ADDRESS_METADATA)
        return verdict_deny(REASON_METADATA);
    /* Only the address is searched, so its text is not spelled out. */
    struct host host = {.address = *address};
    const struct rule *deny = address_equal(address, &to->host.address)
                                  ? find_whole_deny(policy, &host, to->port)
                                  : find_alias_deny(policy, &host, to->port);
    if (deny)
        return denied_by(deny);
    if (class == ADDRESS_PUBLIC && !own)
        return allowed_by(NULL);
    const struct rule *opening = find_opening(policy, to, address);
    return opening ? allowed_by(opening) : verdict_deny(REASON_INTERNAL);
}

/* What is refused in either mode, whatever is sent. */
static struct verdict judge_host(const struct policy *policy, const struct destination *to)
{
    if (to->host.address.version != 0)
        return policy_judge_address(policy, to, &to->host.address, false);
    const struct rule *deny = find_whole_deny(policy, &to->host, to->port);
    return deny ? denied_by(deny) : allowed_by(NULL);
}

/* Prefers a rule for the whole host. *other is one for the same port and another protocol. */
static const struct rule *find_allow(const struct policy *policy, const struct destination *to,
                                     const struct rule **other)
{
    const struct rule *narrow = NULL;
    struct search search = search_allows(policy, &to->host);
    *other = NULL;
    for (const struct rule *site; (site = search_next(&search));) {
        bool speaks = rule_speaks(site, to);
        if (speaks && !rule_is_narrow(site))
            return site;
        if (speaks && !narrow)
            narrow = site;
        if (!speaks && !*other && rule_has_port(site, to->port))
            *other = site;
    }
    return narrow;
}

static struct verdict wrong_protocol(const struct rule *rule)
{
    return (struct verdict){DECISION_DENY, REASON_WRONG_PROTOCOL, rule->text};
}

struct verdict policy_judge_connection(const struct policy *policy, const struct destination *to)
{
    struct verdict verdict = judge_host(policy, to);
    if (!verdict_passes(verdict))
        return verdict;
    const struct rule *other;
    const struct rule *allow = find_allow(policy, to, &other);
    if (allow)
        verdict = allowed_by(allow);
    else
        verdict = unallowed(policy, other ? wrong_protocol(other) : verdict_deny(REASON_NO_RULE));
    if (!verdict_passes(verdict) || to->protocol != PROTOCOL_TCP)
        return verdict;
    const struct rule *watcher = find_watcher(policy, to);
    return watcher ? wrong_protocol(watcher) : verdict;
}

bool policy_inspects(const struct policy *policy, const struct destination *to)
{
    if (!policy_needs_ca(policy))
        return false;
    struct destination secure = *to;
    secure.protocol = PROTOCOL_TLS;
    if (policy_inspects_all(policy) || find_watcher(policy, &secure))
        return true;
    const struct rule *other;
    const struct rule *allow = find_allow(policy, &secure, &other);
    return allow && rule_is_narrow(allow);
}

struct verdict policy_judge_seen_name(const struct policy *policy, const struct destination *seen)
{
    const struct rule *deny = find_alias_deny(policy, &seen->host, seen->port);
    return deny ? denied_by(deny) : allowed_by(NULL);
}

struct verdict policy_judge_request(const struct policy *policy, const struct destination *to,
                                    const struct request_info *request)
{
    if (to->host.address.version != 0) {
        struct verdict verdict = judge_host(policy, to);
        if (!verdict_passes(verdict))
            return verdict;
    }
    struct match deny = request_match_deny(search_in(policy, LIST_DENY, &to->host), to, request);
    if (deny.rule)
        return denied_by(deny.rule);
    if (deny.bad_path)
        return verdict_deny(REASON_BAD_REQUEST);
    /* A WebSocket carries what deny rules cannot see, so beside one it must be asked for. */
    struct match allow = request_match_allow(search_allows(policy, &to->host), to, request,
                                             request->websocket && deny.narrowed);
    if (allow.bad_path)
        return verdict_deny(REASON_BAD_REQUEST);
    return allow.rule ? allowed_by(allow.rule) : unallowed(policy, verdict_deny(REASON_NO_RULE));
}
