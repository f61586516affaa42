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
    /* Only a wildcard matches a star, so the rule's own stars stand for any bytes. */
    const char *label = rule->kind == HOST_BELOW ? "*." : rule->kind == HOST_ANY ? "*" : "";
    *host = (struct host){0};
    int length = snprintf(host->text, sizeof host->text, "%s%.*s", label,
                          TEXT_ARGUMENTS(rule_part(rule, rule->name)));
    host->length = (uint8_t)length;
    return length <= NAME_LENGTH_MAX;
}

/* `wide` is known to cover the sample host of `rule`. */
static bool covers_hosts(const struct rule *wide, const struct rule *rule)
{
    if (wide->kind == HOST_RANGE)
        return wide->range.prefix <= rule->range.prefix;
    return rule->kind == HOST_NAME || wide->kind != HOST_NAME;
}

static bool allow_covers_ports(const struct rule *wide, const struct rule *rule)
{
    if (!rule_names_ports(rule))
        return rule_speaks(wide, PORT_HTTP, PROTOCOL_HTTP) &&
               rule_speaks(wide, PORT_HTTPS, PROTOCOL_TLS);
    if (rule->ports.first < rule->ports.last && !port_range_covers(wide->ports, rule->ports))
        return false;
    /* A rule passes one protocol on all its ports but 80 and 443, so these stand for the rest. */
    const uint16_t samples[] = {rule->ports.first, rule->ports.first + 1, PORT_HTTP, PORT_HTTPS};
    for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
        if (rule_has_port(rule, samples[i]) &&
            !rule_speaks(wide, samples[i], rule_protocol(rule, samples[i])))
            return false;
    }
    return true;
}

static bool deny_covers_ports(const struct rule *wide, const struct rule *rule, enum rule_list list)
{
    if (list == LIST_ALLOW && !rule_names_ports(rule))
        return rule_denies_port(wide, PORT_HTTP) && rule_denies_port(wide, PORT_HTTPS);
    return port_range_covers(rule_denied_ports(wide), rule_denied_ports(rule));
}

static bool covers_methods(const struct rule *wide, const struct rule *rule, bool denies)
{
    if (!rule_is_l7(wide))
        return true;
    if (wide->methods.length == 0)
        return denies || (rule_is_l7(rule) &&
                          !methods_have(rule_part(rule, rule->methods), TEXT(METHOD_WEBSOCKET)));
    for (struct text methods = rule_part(rule, rule->methods); methods.length > 0;) {
        if (!methods_have(rule_part(wide, wide->methods), text_split(&methods, ',')))
            return false;
    }
    return rule->methods.length > 0;
}

/* The narrow pattern is matched as if it were a path, which is sound up to its first `**`. */
static bool covers_paths(struct text wide, struct text narrow, struct budget *budget)
{
    size_t star = text_find(narrow, MARK_DOUBLE_STAR);
    if (star == narrow.length)
        return narrow.length > 0 && glob_matches(wide, narrow, false, budget);
    return text_equal(wide, narrow) ||
           (wide.data[wide.length - 1] == MARK_DOUBLE_STAR &&
            glob_matches(wide, text_head(narrow, star - 1), false, budget));
}

static const struct rule *find_in_bucket(const struct rule *bucket, const struct rule *rule,
                                         bool denies, struct budget *budget)
{
    if (!bucket->paths)
        return bucket != rule && covers_methods(bucket, rule, denies) ? bucket : NULL;
    struct path_search search = {
        .bucket = bucket, .folded = rule_part(rule, rule->folded), .budget = budget};
    for (const struct rule *wide; (wide = path_search_next(&search));) {
        if (wide != rule && covers_methods(wide, rule, denies) &&
            covers_paths(rule_part(wide, wide->pattern), rule_part(rule, rule->pattern), budget))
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
    struct budget budget = {LINT_STEPS_MAX};
    struct host_search search = policy_search(policy, list, &host, &budget);
    search.internal_only = own_list == LIST_ALLOW && !denies && rule->kind == HOST_RANGE &&
                           range_classify(&rule->range) != ADDRESS_PUBLIC;
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (!covers_hosts(bucket, rule) || !(denies ? deny_covers_ports(bucket, rule, own_list)
                                                    : allow_covers_ports(bucket, rule)))
            continue;
        const struct rule *cover = find_in_bucket(bucket, rule, denies, &budget);
        if (cover)
            return cover;
    }
    return NULL;
}
