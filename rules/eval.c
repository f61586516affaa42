#include "rules/eval.h"

#include "rules/addr_class.h"
#include "rules/layer.h"
#include "rules/match_http.h"

/* One question to a policy. Each public function makes one, and passes its result to `conclude`. */
struct policy_query {
    const struct policy *policy;
    struct budget budget;
};

static struct policy_query query_begin(const struct policy *policy)
{
    return (struct policy_query){policy, {VERDICT_STEPS_MAX}};
}

/* A search that ran out of budget may have missed a deny rule, so nothing passes after one. */
static struct verdict conclude(const struct policy_query *query, struct verdict verdict)
{
    return budget_exhausted(&query->budget) ? verdict_deny(REASON_LIMIT) : verdict;
}

static struct host_search search_in(struct policy_query *query, enum rule_list list,
                                    const struct host *host)
{
    return policy_search(query->policy, list, host, &query->budget);
}

/* An internal address is allowed only by a range that is wholly internal. */
static struct host_search search_allows(struct policy_query *query, const struct host *host)
{
    struct host_search search = search_in(query, LIST_ALLOW, host);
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

/* The verdict when no rule allows something: `enforced`, unless the policy is in audit mode. */
static struct verdict unallowed(const struct policy_query *query, struct verdict enforced)
{
    if (policy_mode(query->policy) == MODE_AUDIT)
        return (struct verdict){.decision = DECISION_AUDIT, .reason = REASON_NO_RULE};
    return enforced;
}

/* A deny rule for the port with no method or path. Port 0 finds only a rule for all ports. */
static const struct rule *find_whole_deny(struct policy_query *query, const struct host *host,
                                          uint16_t port)
{
    struct host_search search = search_in(query, LIST_DENY, host);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (!rule_is_l7(bucket) && rule_denies_port(bucket, port))
            return bucket;
    }
    return NULL;
}

/*
 * A deny rule for a name or address other than the one that was dialled. Requests are not matched
 * against this secondary host, so a rule with a method or path denies the whole connection. The
 * exception is `*`, which also covers the dialled host and so is matched against each request.
 */
static const struct rule *find_secondary_deny(struct policy_query *query,
                                              const struct host *secondary, uint16_t port)
{
    struct host_search search = search_in(query, LIST_DENY, secondary);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (rule_denies_port(bucket, port) && !(bucket->kind == HOST_ANY && rule_is_l7(bucket)))
            return bucket;
    }
    return NULL;
}

/*
 * A deny rule or a secret's rule that needs to see the requests on this port. For a flow of any
 * bytes, a rule with no port counts only on ports 80 and 443, so that ssh to the same host works.
 */
static const struct rule *find_inspect_rule(struct policy_query *query,
                                            const struct destination *to)
{
    bool is_raw = to->protocol == PROTOCOL_TCP;
    struct host_search search = search_in(query, LIST_DENY, &to->host);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (rule_is_l7(bucket) &&
            (is_raw ? rule_has_port(bucket, to->port) : rule_denies_port(bucket, to->port)))
            return bucket;
    }
    for (size_t i = 0, count = policy_secret_count(query->policy); i < count; i++) {
        struct secret secret = policy_secret(query->policy, i);
        search = secret_search(&secret, &to->host, &query->budget);
        for (const struct rule *bucket; (bucket = host_search_next(&search));) {
            bool is_web = !is_raw || protocol_of_port(to->port) != PROTOCOL_TCP;
            if (rule_has_port(bucket, to->port) || (is_web && secret_is_exclusive_at(&secret, to)))
                return bucket;
        }
    }
    return NULL;
}

/* If deny rules close all of an allow rule's ports, the one that closes the last; or NULL. */
static const struct rule *find_closing_deny(struct policy_query *query, const struct host *name,
                                            const struct rule *allow)
{
    if (!rule_names_ports(allow))
        return find_whole_deny(query, name, PORT_HTTP) ? find_whole_deny(query, name, PORT_HTTPS)
                                                       : NULL;
    const struct rule *deny = find_whole_deny(query, name, allow->ports.first);
    while (deny && rule_denied_ports(deny).last < allow->ports.last)
        deny = find_whole_deny(query, name, rule_denied_ports(deny).last + 1);
    return deny;
}

static struct verdict judge_name(struct policy_query *query, const struct host *name)
{
    const struct rule *deny = find_whole_deny(query, name, 0);
    if (deny)
        return denied_by(deny);
    struct host_search search = search_allows(query, name);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        deny = find_closing_deny(query, name, bucket);
        if (!deny)
            return allowed_by(bucket);
    }
    return unallowed(query, deny ? denied_by(deny) : verdict_deny(REASON_NO_RULE));
}

/* The allow rule, or `internal` entry, that lets `to` be dialled at an internal address. */
static const struct rule *find_internal_allow(struct policy_query *query,
                                              const struct destination *to,
                                              const struct address *address)
{
    bool is_bare = to->host.address.version != 0;
    struct address inner = address_unwrap(address);
    struct host_search search = search_in(query, is_bare ? LIST_ALLOW : LIST_INTERNAL, &to->host);
    search.set_count = query->policy->unlocked_count;
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (!range_contains(&bucket->range, &inner))
            continue;
        /* A single public address gets here only if it is this machine's own. */
        bool is_wholly_internal = bucket->range.prefix == address_size(&inner) * 8 ||
                                  range_classify(&bucket->range) != ADDRESS_PUBLIC;
        if (!is_bare || (is_wholly_internal && rule_has_port(bucket, to->port)))
            return bucket;
    }
    return NULL;
}

static struct verdict judge_address(struct policy_query *query, const struct destination *to,
                                    const struct address *address, bool own)
{
    enum address_class class = address_classify(address);
    if (class == ADDRESS_METADATA)
        return verdict_deny(REASON_METADATA);
    /* Only the address is searched, so its text is not spelled out. */
    struct host host = {.address = *address};
    const struct rule *deny = address_equal(address, &to->host.address)
                                  ? find_whole_deny(query, &host, to->port)
                                  : find_secondary_deny(query, &host, to->port);
    if (deny)
        return denied_by(deny);
    if (class == ADDRESS_PUBLIC && !own)
        return allowed_by(NULL);
    const struct rule *internal_allow = find_internal_allow(query, to, address);
    return internal_allow ? allowed_by(internal_allow) : verdict_deny(REASON_INTERNAL);
}

/* The denials that hold in audit mode too, and for every protocol. */
static struct verdict judge_host(struct policy_query *query, const struct destination *to)
{
    if (to->host.address.version != 0)
        return judge_address(query, to, &to->host.address, false);
    const struct rule *deny = find_whole_deny(query, &to->host, to->port);
    return deny ? denied_by(deny) : allowed_by(NULL);
}

/* Prefers a rule for the whole host. *other is one for the same port and another protocol. */
static const struct rule *find_allow(struct policy_query *query, const struct destination *to,
                                     const struct rule **other)
{
    const struct rule *l7_rule = NULL;
    struct host_search search = search_allows(query, &to->host);
    *other = NULL;
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        bool speaks = rule_speaks(bucket, to->port, to->protocol);
        if (speaks && !rule_is_l7(bucket))
            return bucket;
        if (speaks && !l7_rule)
            l7_rule = bucket;
        if (!speaks && !*other && rule_has_port(bucket, to->port))
            *other = bucket;
    }
    return l7_rule;
}

static struct verdict wrong_protocol(const struct rule *rule)
{
    return (struct verdict){DECISION_DENY, REASON_WRONG_PROTOCOL, rule->text};
}

static struct verdict judge_connection(struct policy_query *query, const struct destination *to)
{
    struct verdict verdict = judge_host(query, to);
    if (!verdict_passes(verdict))
        return verdict;
    const struct rule *other;
    const struct rule *allow = find_allow(query, to, &other);
    if (allow)
        verdict = allowed_by(allow);
    else
        verdict = unallowed(query, other ? wrong_protocol(other) : verdict_deny(REASON_NO_RULE));
    if (!verdict_passes(verdict) || to->protocol != PROTOCOL_TCP)
        return verdict;
    const struct rule *inspect_rule = find_inspect_rule(query, to);
    return inspect_rule ? wrong_protocol(inspect_rule) : verdict;
}

static bool inspects(struct policy_query *query, const struct destination *to)
{
    if (!policy_needs_ca(query->policy))
        return false;
    struct destination secure = *to;
    secure.protocol = PROTOCOL_TLS;
    if (policy_inspects_all(query->policy) || find_inspect_rule(query, &secure))
        return true;
    const struct rule *other;
    const struct rule *allow = find_allow(query, &secure, &other);
    return allow && rule_is_l7(allow);
}

/* The denial of a request that no rule allows. */
static struct verdict deny_request(struct policy_query *query, const struct destination *to,
                                   const struct request_info *request)
{
    if (request->api == API_INFERENCE && request->action.kind == ACTION_TOOL)
        return verdict_deny(REASON_PROVIDER_FETCH);
    if (!request->websocket)
        return verdict_deny(REASON_NO_RULE);
    /* Messages in a WebSocket are not read, so one on a model's route is not worth a rule. */
    struct request_info post = {.method = TEXT("POST"), .path = request->path, .has_body = true};
    struct http_match allow =
        match_http_allow(search_allows(query, &to->host), to, &post, MATCH_ALL);
    return verdict_deny(allow.api == API_INFERENCE ? REASON_UNSUPPORTED : REASON_NO_RULE);
}

static struct verdict judge_request(struct policy_query *query, const struct destination *to,
                                    const struct request_info *request)
{
    if (to->host.address.version != 0) {
        struct verdict verdict = judge_host(query, to);
        if (!verdict_passes(verdict))
            return verdict;
    }
    struct http_match deny =
        match_http_deny(search_in(query, LIST_DENY, &to->host), to, request, MATCH_ALL);
    if (deny.rule)
        return denied_by(deny.rule);
    if (deny.bad_path)
        return verdict_deny(REASON_BAD_REQUEST);
    /* Deny rules cannot see inside a WebSocket, so where one applies, a WebSocket needs a rule that
     * names it. */
    struct http_match allow =
        match_http_allow(search_allows(query, &to->host), to, request,
                         request->websocket && deny.has_l7_deny ? MATCH_L7 : MATCH_ALL);
    if (allow.bad_path)
        return verdict_deny(REASON_BAD_REQUEST);
    return allow.rule ? allowed_by(allow.rule) : unallowed(query, deny_request(query, to, request));
}

struct verdict policy_judge_name(const struct policy *policy, const struct host *name)
{
    struct policy_query query = query_begin(policy);
    return conclude(&query, judge_name(&query, name));
}

struct verdict policy_judge_connection(const struct policy *policy, const struct destination *to)
{
    struct policy_query query = query_begin(policy);
    return conclude(&query, judge_connection(&query, to));
}

static bool passes_raw_tcp(struct policy_query *query, const struct host *name, uint16_t port)
{
    struct destination to = {*name, port, PROTOCOL_TCP};
    return port && verdict_passes(conclude(query, judge_connection(query, &to)));
}

bool policy_allows_raw_tcp(const struct policy *policy, const struct host *name)
{
    struct policy_query query = query_begin(policy);
    struct host_search search = search_allows(&query, name);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (passes_raw_tcp(&query, name, bucket->ports.first) ||
            passes_raw_tcp(&query, name, bucket->ports.last))
            return true;
    }
    return policy_mode(policy) == MODE_AUDIT && verdict_passes(policy_judge_name(policy, name));
}

bool policy_inspects(const struct policy *policy, const struct destination *to)
{
    struct policy_query query = query_begin(policy);
    return inspects(&query, to) || budget_exhausted(&query.budget);
}

struct verdict policy_judge_seen_name(const struct policy *policy, const struct destination *seen)
{
    struct policy_query query = query_begin(policy);
    const struct rule *deny = find_secondary_deny(&query, &seen->host, seen->port);
    return conclude(&query, deny ? denied_by(deny) : allowed_by(NULL));
}

struct verdict policy_judge_request(const struct policy *policy, const struct destination *to,
                                    const struct request_info *request)
{
    struct policy_query query = query_begin(policy);
    return conclude(&query, judge_request(&query, to, request));
}

static enum request_api body_api(struct policy_query *query, const struct destination *to,
                                 const struct request_info *request)
{
    struct host_search allows = search_allows(query, &to->host);
    struct http_match deny =
        match_http_deny(search_in(query, LIST_DENY, &to->host), to, request, MATCH_ANY_ACTION);
    if (deny.rule && request->has_body)
        return deny.api;
    if (!text_equal(request->method, TEXT("POST")) ||
        match_http_allow(allows, to, request, MATCH_UNCONDITIONAL).rule)
        return API_NONE;
    return match_http_allow(allows, to, request, MATCH_ALL).api;
}

enum request_api policy_body_api(const struct policy *policy, const struct destination *to,
                                 const struct request_info *request)
{
    if (!policy->apis)
        return API_NONE;
    struct policy_query query = query_begin(policy);
    struct request_info head = *request;
    head.api = API_NONE;
    head.action = (struct action){0};
    enum request_api api = body_api(&query, to, &head);
    /* Any API fails closed: a rule for another denies the request, or does not allow it. */
    return budget_exhausted(&query.budget) ? API_GIT : api;
}

bool policy_is_quiet(const struct policy *policy, struct verdict verdict,
                     const struct destination *to, const struct request_info *request)
{
    if (verdict.decision != DECISION_DENY || to->host.length == 0 ||
        (verdict.reason != REASON_NO_RULE && verdict.reason != REASON_DENY_RULE))
        return false;
    struct policy_query query = query_begin(policy);
    struct host_search search = search_in(&query, LIST_QUIET, &to->host);
    search.set_count = policy->unlocked_count;
    if (request)
        return match_http_allow(search, to, request, MATCH_ALL).rule != NULL;
    for (const struct rule *bucket; (bucket = host_search_next(&search));)
        if (to->port == 0 || rule_has_port(bucket, to->port))
            return true;
    return false;
}

bool policy_has_model_at(const struct policy *policy, const struct host *host)
{
    if (!(policy->apis & 1U << API_INFERENCE))
        return false;
    struct budget budget = {VERDICT_STEPS_MAX};
    struct host_search search = policy_search(policy, LIST_ALLOW, host, &budget);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (bucket->api == API_INFERENCE)
            return true;
    }
    return budget_exhausted(&budget);
}

struct verdict policy_judge_address(const struct policy *policy, const struct destination *to,
                                    const struct address *address, bool own)
{
    struct policy_query query = query_begin(policy);
    return conclude(&query, judge_address(&query, to, address, own));
}
