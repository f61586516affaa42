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

/* The ask rules, read as allow rules: those that name an attempt, which a yes then allows. */
static struct host_search search_naming_asks(struct policy_query *query, const struct host *host)
{
    struct host_search search = search_in(query, LIST_ASK, host);
    search.broad = false;
    return search;
}

static bool is_connection_approved(const struct policy_query *query, enum protocol protocol)
{
    return (query->policy->approval & ~APPROVAL_REQUEST) == protocol + 1U;
}

static bool is_in_ask_mode(const struct policy_query *query)
{
    return policy_mode(query->policy) == MODE_ASK;
}

/* The verdict on an attempt that the ask rule covers. With no rule, ask mode covers it. */
static struct verdict needs_yes(const struct rule *ask, bool is_approved, struct verdict unasked)
{
    if (is_approved)
        return (struct verdict){DECISION_ALLOW, REASON_APPROVED, ask ? ask->text : NULL};
    return ask ? (struct verdict){DECISION_DENY, REASON_ASK_RULE, ask->text} : unasked;
}

/* A deny or ask rule for the port with no method or path. Port 0 finds only one for all ports. */
static const struct rule *find_whole_rule(struct policy_query *query, enum rule_list list,
                                          const struct host *host, uint16_t port)
{
    struct host_search search = search_in(query, list, host);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (!rule_is_l7(bucket) && rule_denies_port(bucket, port))
            return bucket;
    }
    return NULL;
}

static const struct rule *find_whole_deny(struct policy_query *query, const struct host *host,
                                          uint16_t port)
{
    return find_whole_rule(query, LIST_DENY, host, port);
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

static const struct rule *find_l7_rule(struct policy_query *query, enum rule_list list,
                                       const struct destination *to)
{
    struct host_search search = search_in(query, list, &to->host);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (rule_is_l7(bucket) &&
            (to->protocol == PROTOCOL_TCP ? rule_has_port(bucket, to->port)
                                          : rule_denies_port(bucket, to->port)))
            return bucket;
    }
    return NULL;
}

/*
 * A deny, ask or secret's rule that needs to see the requests on this port. For a flow of any
 * bytes, a rule with no port counts only on ports 80 and 443, so that ssh to the same host works.
 */
static const struct rule *find_inspect_rule(struct policy_query *query,
                                            const struct destination *to)
{
    bool is_raw = to->protocol == PROTOCOL_TCP;
    const struct rule *rule = find_l7_rule(query, LIST_DENY, to);
    if (rule || (query->policy->ask_rule_count && (rule = find_l7_rule(query, LIST_ASK, to))))
        return rule;
    for (size_t i = 0, count = policy_secret_count(query->policy); i < count; i++) {
        struct secret secret = policy_secret(query->policy, i);
        struct host_search search = secret_search(&secret, &to->host, &query->budget);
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

/*
 * Applies ask mode and the ask rules to the allow rules' `verdict` on a name, or with `to` on a
 * connection. An ask rule with a method or path passes both, as only a request can meet it.
 */
static struct verdict apply_asks(struct policy_query *query, const struct host *host,
                                 const struct destination *to, struct verdict verdict)
{
    const struct rule *naming = NULL;
    struct host_search search = search_naming_asks(query, host);
    for (const struct rule *bucket;
         !verdict_passes(verdict) && (bucket = host_search_next(&search));) {
        if (to && !rule_speaks(bucket, to->port, to->protocol))
            continue;
        if (rule_is_l7(bucket))
            verdict = allowed_by(bucket);
        else
            naming = bucket;
    }
    if (!verdict_passes(verdict) && !naming && !is_in_ask_mode(query))
        return verdict;
    const struct rule *ask = find_whole_rule(query, LIST_ASK, host, to ? to->port : 0);
    if (verdict_passes(verdict) && !ask)
        return verdict;
    return needs_yes(
        ask ? ask : naming,
        to ? is_connection_approved(query, to->protocol) : query->policy->approval != 0, verdict);
}

static struct verdict judge_name_by_allows(struct policy_query *query, const struct host *name)
{
    const struct rule *deny = NULL;
    struct host_search search = search_allows(query, name);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        deny = find_closing_deny(query, name, bucket);
        if (!deny)
            return allowed_by(bucket);
    }
    return unallowed(query, deny ? denied_by(deny) : verdict_deny(REASON_NO_RULE));
}

static struct verdict judge_name(struct policy_query *query, const struct host *name)
{
    const struct rule *deny = find_whole_deny(query, name, 0);
    if (deny)
        return denied_by(deny);
    struct verdict verdict = judge_name_by_allows(query, name);
    return policy_asks(query->policy) ? apply_asks(query, name, NULL, verdict) : verdict;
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
    if (policy_asks(query->policy))
        verdict = apply_asks(query, &to->host, to, verdict);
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

/* A push or an MCP session has steps that do nothing, and lead to the action that is asked about.
 */
static bool is_preliminary(enum request_api api, const struct request_info *request)
{
    return (api == API_GIT || api == API_MCP) &&
           (request->action.kind == ACTION_NONE || action_is_housekeeping(request->action));
}

/* As apply_asks, for a request. `whole_host_counts` unless it needs a rule that names it. */
static struct verdict apply_request_asks(struct policy_query *query, const struct destination *to,
                                         const struct request_info *request, bool whole_host_counts,
                                         struct verdict verdict)
{
    bool is_approved = query->policy->approval & APPROVAL_REQUEST;
    struct http_match naming = {0};
    if (verdict.reason == REASON_UNSUPPORTED)
        return verdict;
    if (!verdict_passes(verdict) && whole_host_counts &&
        is_connection_approved(query, to->protocol))
        verdict = needs_yes(NULL, true, verdict);
    if (!verdict_passes(verdict))
        naming = match_http_allow(search_naming_asks(query, &to->host), to, request, MATCH_L7);
    if (naming.rule && is_preliminary(naming.api, request))
        verdict = allowed_by(naming.rule);
    if (!verdict_passes(verdict) && !naming.rule && !is_in_ask_mode(query))
        return verdict;
    struct http_match ask =
        match_http_deny(search_in(query, LIST_ASK, &to->host), to, request, MATCH_L7);
    if (ask.bad_path)
        return verdict_deny(REASON_BAD_REQUEST);
    bool is_housekeeping = ask.api == API_MCP && action_is_housekeeping(request->action);
    if (verdict_passes(verdict) && (!ask.rule || is_housekeeping))
        return verdict;
    return needs_yes(ask.rule ? ask.rule : naming.rule, is_approved, verdict);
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
    enum match_filter filter = request->websocket && deny.has_l7_deny ? MATCH_L7 : MATCH_ALL;
    struct http_match allow =
        match_http_allow(search_allows(query, &to->host), to, request, filter);
    if (allow.bad_path)
        return verdict_deny(REASON_BAD_REQUEST);
    struct verdict verdict =
        allow.rule ? allowed_by(allow.rule) : unallowed(query, deny_request(query, to, request));
    return policy_asks(query->policy)
               ? apply_request_asks(query, to, request, filter == MATCH_ALL, verdict)
               : verdict;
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

/* As find_secondary_deny. The yes to a connection stands for the rules about a whole host. */
static const struct rule *find_secondary_ask(struct policy_query *query,
                                             const struct destination *seen)
{
    struct host_search search = search_in(query, LIST_ASK, &seen->host);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (rule_denies_port(bucket, seen->port) &&
            (rule_is_l7(bucket) ? bucket->kind != HOST_ANY : !query->policy->approval))
            return bucket;
    }
    return NULL;
}

struct verdict policy_judge_seen_name(const struct policy *policy, const struct destination *seen)
{
    struct policy_query query = query_begin(policy);
    const struct rule *deny = find_secondary_deny(&query, &seen->host, seen->port);
    return conclude(&query,
                    deny ? denied_by(deny)
                         : needs_yes(find_secondary_ask(&query, seen), false, allowed_by(NULL)));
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
    if (!deny.rule)
        deny =
            match_http_deny(search_in(query, LIST_ASK, &to->host), to, request, MATCH_ANY_ACTION);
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
