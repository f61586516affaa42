#include "rules/shadow.h"

#include "rules/addr_class.h"
#include "rules/glob.h"
#include "rules/method.h"

#include <stdio.h>

bool rule_sample_host(const struct rule *rule, struct host *host)
{
    if (rule->kind == HOST_RANGE) {
        host_from_address(&rule->range.first, host);
        return true;
    }
    /* No rule has a label that is a star, so only wildcards match one. */
    const char *label = rule->kind == HOST_BELOW ? "*." : rule->kind == HOST_ANY ? "*" : "";
    *host = (struct host){0};
    int length =
        snprintf(host->text, sizeof host->text, "%s%.*s", label, TEXT_ARGUMENTS(rule->name));
    host->length = (uint8_t)length;
    return length <= NAME_LENGTH_MAX;
}

/* `wide` is known to cover the sample host of `rule`. */
static bool covers_hosts(const struct rule *wide, const struct rule *rule)
{
    if (wide->kind == HOST_RANGE)
        return wide->range.prefix <= rule->range.prefix;
    return rule->kind != HOST_TREE || wide->kind != HOST_NAME;
}

static bool allow_covers_ports(const struct rule *wide, const struct rule *rule)
{
    if (rule->port == 0)
        return wide->port == 0;
    return rule_speaks(wide, &(struct destination){.port = rule->port, .protocol = rule->protocol});
}

static bool covers_methods(const struct rule *wide, const struct rule *rule, bool denies)
{
    if (!rule_is_narrow(wide))
        return true;
    if (wide->methods.length == 0)
        return denies ||
               (rule_is_narrow(rule) && !methods_have(rule->methods, TEXT(METHOD_WEBSOCKET)));
    for (struct text methods = rule->methods; methods.length > 0;) {
        if (!methods_have(wide->methods, text_split(&methods, ',')))
            return false;
    }
    return rule->methods.length > 0;
}

/* The narrow pattern is matched as if it were a path, which is sound up to its first `**`. */
static bool covers_paths(struct text wide, struct text narrow)
{
    size_t star = text_find(narrow, MARK_DOUBLE_STAR);
    if (star == narrow.length)
        return narrow.length > 0 && glob_matches(wide, narrow, false);
    return text_equal(wide, narrow) || (wide.data[wide.length - 1] == MARK_DOUBLE_STAR &&
                                        glob_matches(wide, text_head(narrow, star - 1), false));
}

static const struct rule *find_in_site(const struct rule *site, const struct rule *rule,
                                       bool denies)
{
    if (!site->paths)
        return site != rule && covers_methods(site, rule, denies) ? site : NULL;
    struct path_search search = {.site = site, .folded = rule->prefix};
    for (const struct rule *wide; (wide = path_search_next(&search));) {
        if (wide != rule && covers_methods(wide, rule, denies) &&
            covers_paths(wide->pattern, rule->pattern))
            return wide;
    }
    return NULL;
}

const struct rule *rule_find_shadowing(const struct policy *policy, const struct rule *rule,
                                       enum rule_list own_list, enum rule_list list)
{
    struct host host;
    if (!rule_sample_host(rule, &host))
        return NULL;
    bool denies = list == LIST_DENY;
    struct search search = {
        .sets = policy->lists[list],
        .set_count = policy->layer_count,
        .host = &host,
        .broad = denies,
        .internal_only = own_list == LIST_ALLOW && !denies && rule->kind == HOST_RANGE &&
                         range_classify(&rule->range) != ADDRESS_PUBLIC,
    };
    for (const struct rule *site; (site = search_next(&search));) {
        if (!covers_hosts(site, rule) ||
            !(denies ? rule_denies_port(site, rule->port) : allow_covers_ports(site, rule)))
            continue;
        const struct rule *cover = find_in_site(site, rule, denies);
        if (cover)
            return cover;
    }
    return NULL;
}
