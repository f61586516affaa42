#include "rules/match_http.h"

#include "rules/glob.h"
#include "rules/method.h"

/* What it costs to apply a variant to a pattern. */
#define VARIANT_STEPS_PER_BYTE 4

/* The request under one variant. */
struct path_view {
    const struct request_info *request;
    struct budget *budget;
    struct path_variant variant;
    struct url_path path, folded;
    bool ends_in_slash;
};

struct match_ops {
    bool (*applies)(const struct rule *bucket, const struct destination *to);
    bool (*matches)(const struct rule *rule, const struct path_view *view);
};

static void view_read(struct path_view *view, const struct path_variants *variants, size_t index)
{
    view->variant = variants->each[index];
    path_apply(path_text(&variants->sent), view->variant, &view->path);
    path_apply(path_text(&view->path), (struct path_variant){0}, &view->folded);
    view->ends_in_slash = path_casefold(&view->folded);
    /* Folding took this slash away, so there is room for it just past the end. */
    if (view->ends_in_slash)
        view->folded.bytes[view->folded.length] = '/';
}

/* The same variant is applied to the pattern, so a rule may spell %2F or ;v=1 as its clients do. */
static bool allow_matches(const struct rule *rule, const struct path_view *view)
{
    if (!methods_allow(rule_part(rule, rule->methods), view->request))
        return false;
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
    if (!methods_deny(rule_part(rule, rule->methods), view->request))
        return false;
    if (!glob_has_escapes(pattern))
        return folded_matches(rule_part(rule, rule->folded), view);
    /* The fullest variant lets a rule that was written with escapes catch a path sent without. */
    return variant_matches(pattern, view->variant, view) ||
           variant_matches(pattern, path_variant_fullest(), view);
}

static bool allow_applies(const struct rule *bucket, const struct destination *to)
{
    return rule_speaks(bucket, to->port, to->protocol);
}

static bool deny_applies(const struct rule *bucket, const struct destination *to)
{
    return rule_denies_port(bucket, to->port);
}

static const struct rule *find_path_rule(struct host_search search, const struct destination *to,
                                         const struct path_view *view, struct match_ops ops)
{
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (!bucket->paths || !ops.applies(bucket, to))
            continue;
        struct path_search paths = {
            .bucket = bucket, .folded = path_text(&view->folded), .budget = view->budget};
        for (const struct rule *rule; (rule = path_search_next(&paths));) {
            if (ops.matches(rule, view))
                return rule;
        }
    }
    return NULL;
}

/* With `every`, each variant needs a rule, though not the same one: allows are a union. */
static struct http_match match_path(struct host_search search, const struct destination *to,
                                    const struct request_info *request, struct match_ops ops,
                                    bool every)
{
    struct path_variants variants;
    if (path_find_variants(request->path, &variants))
        return (struct http_match){.bad_path = true};
    struct path_view view;
    view.request = request;
    view.budget = search.budget;
    const struct rule *first = NULL;
    for (size_t i = 0; i < variants.count; i++) {
        view_read(&view, &variants, i);
        const struct rule *rule = find_path_rule(search, to, &view, ops);
        if (every ? !rule : rule != NULL)
            return (struct http_match){.rule = rule};
        if (!first)
            first = rule;
    }
    return (struct http_match){.rule = first};
}

struct http_match match_http_deny(struct host_search search, const struct destination *to,
                                  const struct request_info *request)
{
    struct http_match match = {0};
    bool has_paths = false, has_l7_deny = false;
    struct host_search buckets = search;
    for (const struct rule *bucket; (bucket = host_search_next(&buckets));) {
        if (!deny_applies(bucket, to))
            continue;
        if (!bucket->paths && methods_deny(rule_part(bucket, bucket->methods), request))
            return (struct http_match){.rule = bucket};
        has_paths |= bucket->paths != 0;
        has_l7_deny = true;
    }
    if (has_paths)
        match =
            match_path(search, to, request, (struct match_ops){deny_applies, deny_matches}, false);
    match.has_l7_deny = has_l7_deny;
    return match;
}

struct http_match match_http_allow(struct host_search search, const struct destination *to,
                                   const struct request_info *request, bool l7_only)
{
    bool has_paths = false;
    struct host_search buckets = search;
    for (const struct rule *bucket; (bucket = host_search_next(&buckets));) {
        if (!allow_applies(bucket, to))
            continue;
        if (bucket->paths)
            has_paths = true;
        else if (rule_is_l7(bucket) ? methods_allow(rule_part(bucket, bucket->methods), request)
                                    : !l7_only)
            return (struct http_match){.rule = bucket};
    }
    if (!has_paths)
        return (struct http_match){0};
    return match_path(search, to, request, (struct match_ops){allow_applies, allow_matches}, true);
}
