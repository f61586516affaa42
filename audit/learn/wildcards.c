#include "audit/learn/wildcards.h"

#include "audit/learn/eligibility.h"
#include "audit/tally.h"
#include "rules/policy.h"
#include "rules/psl.h"

static struct text parent_of(struct text name)
{
    text_split(&name, '.');
    return name;
}

/* Reached, on the web ports only, with nothing about it to review or to narrow. */
static bool site_is_plain(const struct evidence *evidence, const struct site *site)
{
    if (site_standing(site) != STANDING_GOOD || site->in_preset || site->internal || site->barred ||
        site->deny_ruled)
        return false;
    size_t position = 0;
    for (const struct service *service; (service = hashmap_next(&site->services, &position));)
        if (!service_is_web(service) || !service_is_whole(evidence, service) ||
            service->traffic.refused || traffic_is_upload(&service->traffic))
            return false;
    return site->services.count > 0;
}

static bool count_site(const struct site *site, struct hashmap *domains)
{
    struct domain *domain = keyed_get(domains, parent_of(site->name), sizeof *domain);
    if (!domain)
        return false;
    domain->names++;
    size_t position = 0;
    for (const struct service *service; (service = hashmap_next(&site->services, &position));)
        traffic_add(&domain->traffic, &service->traffic);
    return true;
}

/* A wildcard reaches any depth, so it would allow whole what was held back or narrowed below it. */
static void spoil_above(struct text name, const struct hashmap *domains)
{
    while ((name = parent_of(name)).length) {
        struct domain *domain = hashmap_get(domains, name);
        if (domain)
            domain->verdict = DOMAIN_SPOILT;
    }
}

/* The same goes for a rule of the existing policy about any name below it. */
static void spoil_by_rules(const struct policy *existing, const struct hashmap *domains)
{
    struct rule_summary rule;
    for (size_t position = 0; policy_next_rule(existing, &position, &rule);)
        spoil_above(host_in_rule(rule.text), domains);
}

bool wildcards_find(const struct evidence *evidence, struct hashmap *domains)
{
    const struct site *site;
    for (size_t position = 0; (site = hashmap_next(&evidence->sites, &position));)
        if (site_is_plain(evidence, site) && !count_site(site, domains))
            return false;
    for (size_t position = 0; (site = hashmap_next(&evidence->sites, &position));)
        if (!site_is_plain(evidence, site))
            spoil_above(site->name, domains);
    spoil_by_rules(evidence->existing, domains);
    struct domain *domain;
    for (size_t position = 0; (domain = hashmap_next(domains, &position));)
        if (domain->verdict == DOMAIN_UNDECIDED && domain->names >= WILDCARD_NAMES_LEAST &&
            domain->name.length && !suffix_is_shared(domain->name.data))
            domain->verdict = DOMAIN_WILDCARD;
    return true;
}

struct domain *wildcards_over(const struct hashmap *domains, const struct site *site)
{
    struct domain *widest = NULL;
    for (struct text name = parent_of(site->name); name.length; name = parent_of(name)) {
        struct domain *domain = hashmap_get(domains, name);
        widest = domain && domain->verdict == DOMAIN_WILDCARD ? domain : widest;
    }
    return widest;
}
