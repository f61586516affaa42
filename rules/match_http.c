#include "rules/match_http.h"

#include "rules/glob.h"
#include "rules/method.h"

/* What it costs to apply a variant to a pattern. */
#define VARIANT_STEPS_PER_BYTE 4

/* One request against one list. */
struct http_query {
    const struct destination *to;
    const struct request_info *request;
    struct budget *budget;
    bool denies;
    enum match_filter filter;
};

/* The request's path under one variant. */
struct path_view {
    struct budget *budget;
    struct path_variant variant;
    struct url_path path, folded;
    bool ends_in_slash;
};

/* Is it a request that the API's protocol makes, with nothing that could go unread? */
static bool api_allows_head(enum request_api api, const struct request_info *request)
{
    if (request->websocket || request->overrides_method ||
        (request->api != API_NONE && request->api != api))
        return false;
    if (text_equal(request->method, TEXT("POST")))
        return true;
    return !request->has_body &&
           (api == API_MCP ? text_is_among(request->method, "GET DELETE")
                           : request->api == API_GIT && text_equal(request->method, TEXT("GET")));
}

/* All but the path. */
static bool rule_allows(const struct rule *rule, const struct http_query *query)
{
    const struct request_info *request = query->request;
    struct conditions conditions = rule_conditions(rule);
    if (!rule_is_l7(rule))
        return query->filter != MATCH_L7;
    if (conditions.api == API_NONE)
        return methods_allow(rule_part(rule, rule->methods), request);
    return api_allows_head(conditions.api, request) &&
           (request->action.kind == ACTION_NONE ||
            conditions_allow(&conditions, request->action, query->budget));
}

/* All but the path. A rule with conditions also denies whatever it is unable to read. */
static bool rule_denies(const struct rule *rule, const struct http_query *query)
{
    const struct request_info *request = query->request;
    struct conditions conditions = rule_conditions(rule);
    if (!rule_is_l7(rule) && query->filter == MATCH_L7)
        return false;
    if (conditions.api == API_NONE)
        return methods_deny(rule_part(rule, rule->methods), request);
    if (request->websocket || query->filter == MATCH_ANY_ACTION)
        return true;
    if (request->api != conditions.api)
        return request->api != API_NONE && request->has_body;
    return request->action.kind != ACTION_NONE &&
           conditions_deny(&conditions, request->action, query->budget);
}

static bool bucket_takes_part(const struct rule *bucket, const struct http_query *query)
{
    const struct destination *to = query->to;
    if (query->filter == (bucket->api == API_NONE ? MATCH_ANY_ACTION : MATCH_UNCONDITIONAL))
        return false;
    return query->denies ? rule_denies_port(bucket, to->port)
                         : rule_speaks(bucket, to->port, to->protocol);
}

static void view_fold(struct path_view *view)
{
    path_apply(path_text(&view->path), (struct path_variant){0}, &view->folded);
    view->ends_in_slash = path_casefold(&view->folded);
    /* Folding took this slash away, so there is room for it just past the end. */
    if (view->ends_in_slash)
        view->folded.bytes[view->folded.length] = '/';
}

/*
 * If the path is a route of git's push, cuts it down to the repository's. An allow rule needs the
 * route as git spells it. A deny rule takes any spelling that a lax server might.
 */
static bool view_repository(struct path_view *view, const struct http_query *query)
{
    bool is_discovery = !query->denies && !text_equal(query->request->method, TEXT("POST"));
    struct text route = is_discovery ? TEXT(GIT_DISCOVERY_ROUTE) : TEXT(GIT_PUSH_ROUTE);
    struct url_path *path = query->denies ? &view->folded : &view->path;
    if (!text_ends(path_text(path), route))
        return false;
    path->length -= route.length;
    if (query->denies) {
        path->length = git_repository_path(path_text(path)).length;
        view->ends_in_slash = false;
        return true;
    }
    path->length -= text_ends(path_text(path), TEXT(".git")) ? sizeof ".git" - 1 : 0;
    path->length -= text_ends(path_text(path), TEXT("/"));
    view_fold(view);
    return true;
}

/* The same variant is applied to the pattern, so a rule may spell %2F or ;v=1 as its clients do. */
static bool allow_matches(const struct rule *rule, const struct path_view *view)
{
    struct url_path pattern;
    path_apply(rule_part(rule, rule->pattern), view->variant, &pattern);
    return budget_spend(view->budget, VARIANT_STEPS_PER_BYTE * rule->pattern.length) &&
           glob_matches(path_text(&pattern), path_text(&view->path), false, view->budget);
}

static bool folded_matches(struct text pattern, const struct path_view *view)
{
    struct text with_slash = {view->folded.bytes, view->folded.length + 1};
    return glob_matches(pattern, path_text(&view->folded), true, view->budget) ||
           (view->ends_in_slash && glob_matches(pattern, with_slash, true, view->budget));
}

static bool variant_matches(struct text spelled, struct path_variant variant,
                            const struct path_view *view)
{
    struct url_path pattern;
    path_apply(spelled, variant, &pattern);
    path_casefold(&pattern);
    return budget_spend(view->budget, VARIANT_STEPS_PER_BYTE * spelled.length) &&
           folded_matches(path_text(&pattern), view);
}

static bool deny_matches(const struct rule *rule, const struct path_view *view)
{
    struct text pattern = rule_part(rule, rule->pattern);
    if (!glob_has_escapes(pattern))
        return folded_matches(rule_part(rule, rule->folded), view);
    /* The fullest variant lets a rule that was written with escapes catch a path sent without. */
    return variant_matches(pattern, view->variant, view) ||
           variant_matches(pattern, path_variant_fullest(), view);
}

/* Tries the PUSH rules if `for_repository`, and else all the others. */
static const struct rule *find_path_rule(struct host_search search, const struct http_query *query,
                                         const struct path_view *view, bool for_repository)
{
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (!bucket->paths || (bucket->api == API_GIT) != for_repository ||
            !bucket_takes_part(bucket, query))
            continue;
        struct path_search paths = {
            .bucket = bucket, .folded = path_text(&view->folded), .budget = view->budget};
        for (const struct rule *rule; (rule = path_search_next(&paths));) {
            if (query->denies ? rule_denies(rule, query) && deny_matches(rule, view)
                              : rule_allows(rule, query) && allow_matches(rule, view))
                return rule;
        }
    }
    return NULL;
}

/* To be allowed, each variant needs a rule, though not the same one: allows are a union. */
static struct http_match match_path(struct host_search search, const struct http_query *query)
{
    struct path_variants variants;
    if (path_find_variants(query->request->path, &variants))
        return (struct http_match){.bad_path = true};
    struct path_view view;
    view.budget = search.budget;
    struct http_match match = {0};
    for (size_t i = 0; i < variants.count; i++) {
        view.variant = variants.each[i];
        path_apply(path_text(&variants.sent), view.variant, &view.path);
        view_fold(&view);
        const struct rule *rule = find_path_rule(search, query, &view, false);
        if (!rule && view_repository(&view, query))
            rule = find_path_rule(search, query, &view, true);
        if (!rule && !query->denies)
            return (struct http_match){0};
        match.rule = match.rule ? match.rule : rule;
        match.api = rule && rule->api != API_NONE ? (enum request_api)rule->api : match.api;
        if (rule && query->denies)
            break;
    }
    return match;
}

static struct http_match match_request(struct host_search search, const struct http_query *query)
{
    struct http_match match = {0};
    bool has_paths = false, has_l7_deny = false;
    struct host_search buckets = search;
    for (const struct rule *bucket; (bucket = host_search_next(&buckets));) {
        if (!bucket_takes_part(bucket, query))
            continue;
        if (!bucket->paths && (query->denies ? rule_denies : rule_allows)(bucket, query))
            return (struct http_match){.rule = bucket, .api = (enum request_api)bucket->api};
        has_paths |= bucket->paths != 0;
        has_l7_deny = query->denies;
    }
    if (has_paths)
        match = match_path(search, query);
    match.has_l7_deny = has_l7_deny;
    return match;
}

struct http_match match_http_deny(struct host_search search, const struct destination *to,
                                  const struct request_info *request, enum match_filter filter)
{
    return match_request(search, &(struct http_query){to, request, search.budget, true, filter});
}

struct http_match match_http_allow(struct host_search search, const struct destination *to,
                                   const struct request_info *request, enum match_filter filter)
{
    return match_request(search, &(struct http_query){to, request, search.budget, false, filter});
}
