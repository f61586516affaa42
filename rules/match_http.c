#include "rules/match_http.h"

#include "rules/glob.h"
#include "rules/method.h"

/* The request under one reading. */
struct view {
    const struct request_info *request;
    struct reading reading;
    struct path path, folded;
    bool ends_in_slash;
};

struct side {
    bool (*applies)(const struct rule *site, const struct destination *to);
    bool (*matches)(const struct rule *rule, const struct view *view);
};

static void view_read(struct view *view, const struct readings *readings, size_t index)
{
    view->reading = readings->each[index];
    path_read(path_text(&readings->sent), view->reading, &view->path);
    path_read(path_text(&view->path), (struct reading){0}, &view->folded);
    view->ends_in_slash = path_casefold(&view->folded);
    /* Folding took this slash away, so there is room for it just past the end. */
    if (view->ends_in_slash)
        view->folded.bytes[view->folded.length] = '/';
}

/* The pattern is read as the path is, so a rule may spell %2F or ;v=1 as its clients do. */
static bool allow_matches(const struct rule *rule, const struct view *view)
{
    if (!methods_allow(rule->methods, view->request))
        return false;
    struct path pattern;
    path_read(rule->pattern, view->reading, &pattern);
    return glob_matches(path_text(&pattern), path_text(&view->path), false);
}

static bool folded_matches(const struct rule *rule, struct reading reading, const struct view *view)
{
    struct path pattern;
    path_read(rule->pattern, reading, &pattern);
    path_casefold(&pattern);
    struct text with_slash = {view->folded.bytes, view->folded.length + 1};
    return glob_matches(path_text(&pattern), path_text(&view->folded), true) ||
           (view->ends_in_slash && glob_matches(path_text(&pattern), with_slash, true));
}

/* The fullest reading lets a rule that was written with escapes catch a path sent without. */
static bool deny_matches(const struct rule *rule, const struct view *view)
{
    return methods_deny(rule->methods, view->request) &&
           (folded_matches(rule, view->reading, view) ||
            folded_matches(rule, reading_fullest(), view));
}

static bool deny_applies(const struct rule *site, const struct destination *to)
{
    return rule_denies_port(site, to->port);
}

static const struct rule *find_path_rule(struct search search, const struct destination *to,
                                         const struct view *view, struct side side)
{
    for (const struct rule *site; (site = search_next(&search));) {
        if (!site->paths || !side.applies(site, to))
            continue;
        struct path_search paths = {.site = site, .folded = path_text(&view->folded)};
        for (const struct rule *rule; (rule = path_search_next(&paths));) {
            if (side.matches(rule, view))
                return rule;
        }
    }
    return NULL;
}

/* With `every`, each reading needs a rule, though not the same one: allows are a union. */
static struct match match_path(struct search search, const struct destination *to,
                               const struct request_info *request, struct side side, bool every)
{
    struct readings readings;
    if (path_readings(request->path, &readings))
        return (struct match){.bad_path = true};
    struct view view;
    view.request = request;
    const struct rule *first = NULL;
    for (size_t i = 0; i < readings.count; i++) {
        view_read(&view, &readings, i);
        const struct rule *rule = find_path_rule(search, to, &view, side);
        if (every ? !rule : rule != NULL)
            return (struct match){.rule = rule};
        if (!first)
            first = rule;
    }
    return (struct match){.rule = first};
}

struct match request_match_deny(struct search search, const struct destination *to,
                                const struct request_info *request)
{
    struct match match = {0};
    bool has_paths = false, narrowed = false;
    struct search sites = search;
    for (const struct rule *site; (site = search_next(&sites));) {
        if (!deny_applies(site, to))
            continue;
        if (!site->paths && methods_deny(site->methods, request))
            return (struct match){.rule = site};
        has_paths |= site->paths != NULL;
        narrowed = true;
    }
    if (has_paths)
        match = match_path(search, to, request, (struct side){deny_applies, deny_matches}, false);
    match.narrowed = narrowed;
    return match;
}

struct match request_match_allow(struct search search, const struct destination *to,
                                 const struct request_info *request, bool narrow_only)
{
    bool has_paths = false;
    struct search sites = search;
    for (const struct rule *site; (site = search_next(&sites));) {
        if (!rule_speaks(site, to))
            continue;
        if (site->paths)
            has_paths = true;
        else if (rule_is_narrow(site) ? methods_allow(site->methods, request) : !narrow_only)
            return (struct match){.rule = site};
    }
    if (!has_paths)
        return (struct match){0};
    return match_path(search, to, request, (struct side){rule_speaks, allow_matches}, true);
}
