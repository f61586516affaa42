#include "audit/learn/rules.h"

#include "audit/humanize.h"
#include "audit/learn/observed.h"
#include "audit/learn/proposal.h"
#include "audit/tally.h"
#include "rules/load.h"
#include "rules/policy.h"
#include "rules/psl.h"

#include <stdlib.h>

#define WILDCARD_NAMES_LEAST 5

/* A domain whose subdomains might be replaced by one wildcard rule. */
struct wildcard_domain {
    struct text name;
    uint64_t names; /* the hosts directly below it that a wildcard would replace */
    struct observed_traffic traffic;
    bool proposed;
    enum {
        DOMAIN_UNDECIDED,
        DOMAIN_INELIGIBLE,
        DOMAIN_WILDCARD
    } verdict;
};

static struct text parent_of(struct text name)
{
    text_split(&name, '.');
    return name;
}

/* Was the host reached only on ports 80 and 443, with nothing to review and no path rules? */
static bool host_fits_wildcard(const struct observed *observed, const struct observed_host *host)
{
    if (host_eligibility(host) != HOST_ELIGIBLE || host->in_preset || host->internal ||
        host->forbidden || host->hit_deny_rule)
        return false;
    size_t position = 0;
    for (const struct observed_service *service;
         (service = hashmap_next(&host->services, &position));)
        if (!service_is_web(service) || !service_needs_host_rule(observed, service) ||
            service->traffic.refused || traffic_is_upload(&service->traffic))
            return false;
    return host->services.count > 0;
}

static bool count_host(const struct observed_host *host, struct hashmap *domains)
{
    struct wildcard_domain *domain = tally_get(domains, parent_of(host->name), sizeof *domain);
    if (!domain)
        return false;
    domain->names++;
    size_t position = 0;
    for (const struct observed_service *service;
         (service = hashmap_next(&host->services, &position));)
        traffic_add(&domain->traffic, &service->traffic);
    return true;
}

/* A wildcard matches any depth, so no domain above a host that does not fit may have one. */
static void exclude_parents(struct text name, const struct hashmap *domains)
{
    while ((name = parent_of(name)).length) {
        struct wildcard_domain *domain = hashmap_get(domains, name);
        if (domain)
            domain->verdict = DOMAIN_INELIGIBLE;
    }
}

/* Nor may a domain above any name that the existing policy has a rule for. */
static void exclude_by_rules(const struct policy *existing, const struct hashmap *domains)
{
    struct rule_summary rule;
    for (size_t position = 0; policy_next_rule(existing, &position, &rule);)
        exclude_parents(host_in_rule(rule.text), domains);
}

/* Fills `domains`, whose values are to be freed. Fails if out of memory. */
static bool wildcards_find(const struct observed *observed, struct hashmap *domains)
{
    const struct observed_host *host;
    for (size_t position = 0; (host = hashmap_next(&observed->hosts, &position));)
        if (host_fits_wildcard(observed, host) && !count_host(host, domains))
            return false;
    for (size_t position = 0; (host = hashmap_next(&observed->hosts, &position));)
        if (!host_fits_wildcard(observed, host))
            exclude_parents(host->name, domains);
    exclude_by_rules(observed->existing, domains);
    struct wildcard_domain *domain;
    for (size_t position = 0; (domain = hashmap_next(domains, &position));)
        if (domain->verdict == DOMAIN_UNDECIDED && domain->names >= WILDCARD_NAMES_LEAST &&
            domain->name.length && !suffix_is_shared(domain->name.data))
            domain->verdict = DOMAIN_WILDCARD;
    return true;
}

/* The domain whose wildcard replaces this host, or NULL. */
static struct wildcard_domain *wildcards_over(const struct hashmap *domains,
                                              const struct observed_host *host)
{
    struct wildcard_domain *widest = NULL;
    for (struct text name = parent_of(host->name); name.length; name = parent_of(name)) {
        struct wildcard_domain *domain = hashmap_get(domains, name);
        widest = domain && domain->verdict == DOMAIN_WILDCARD ? domain : widest;
    }
    return widest;
}

#define RULE_TEXT_MAX 2048

struct rule_writer {
    const struct observed *observed;
    struct proposal *proposal;
    const struct observed_host *host;
    enum eligibility eligibility;
    struct buffer rule, note; /* of the line being written */
};

static bool rule_is_valid(const struct buffer *rule)
{
    struct error error;
    CLEANUP(builder_free) struct policy_builder *builder = builder_new();
    return builder && !rule->failed && builder_allow(builder, buffer_text(rule), &error);
}

static void finish_as_comment(struct rule_writer *writer)
{
    proposal_add_comment(writer->proposal, &writer->rule, &writer->note);
    buffer_truncate(&writer->rule, 0);
    buffer_truncate(&writer->note, 0);
}

/* Ends the line as a rule, or as a comment if the host is ineligible or the rule invalid. */
static void finish_line(struct rule_writer *writer, const char *concern)
{
    note_programs(&writer->host->programs, &writer->note);
    if (writer->eligibility != HOST_ELIGIBLE) {
        buffer_add(&writer->note, buffer_length(&writer->note) ? TEXT("; ") : TEXT(""));
        eligibility_explain(writer->eligibility, writer->host, &writer->note);
        finish_as_comment(writer);
        return;
    }
    if (!rule_is_valid(&writer->rule)) {
        buffer_add(&writer->note, TEXT("; this is not a valid rule"));
        finish_as_comment(writer);
        return;
    }
    if (!concern && writer->host->internal)
        concern = "the name also led to an internal address";
    if (!concern && writer->host->hit_deny_rule)
        concern = "a deny rule refused part of this host";
    note_concern(concern, writer->proposal, &writer->note);
    proposal_add(&writer->proposal->rules, &writer->rule, &writer->note);
    buffer_truncate(&writer->rule, 0);
    buffer_truncate(&writer->note, 0);
}

static void add_host(struct rule_writer *writer)
{
    const struct text name = writer->host->name;
    buffer_format(&writer->rule, text_has(name, ':') ? "[%s]" : "%s", name.data);
}

static void add_origin(struct rule_writer *writer, const struct observed_service *service)
{
    static const char *const schemes[] = {
        [PROTOCOL_TCP] = "tcp://", [PROTOCOL_TLS] = "https://", [PROTOCOL_HTTP] = "http://"};
    if (service->protocol != PROTOCOL_TCP || service->port == 80 || service->port == 443)
        buffer_add(&writer->rule, text_of(schemes[service->protocol]));
    add_host(writer);
    if (!service_is_web(service))
        buffer_format(&writer->rule, ":%u", service->port);
}

static void finish_host_rule(struct rule_writer *writer, const struct observed_traffic *traffic,
                             const char *concern)
{
    note_traffic(traffic, &writer->note);
    if (!concern && host_is_shared(writer->host->name.data))
        concern = "anyone can have a bucket on this host";
    finish_line(writer, traffic_concern(traffic) ? traffic_concern(traffic) : concern);
}

static void finish_pattern(struct rule_writer *writer, const struct path_pattern *entry,
                           enum request_class class, const struct observed_traffic *traffic)
{
    buffer_format(&writer->note, "%s", humanize_count(entry->requests, "request").text);
    if (class == REQUEST_WRITING_REFUSED) {
        buffer_add(&writer->note, TEXT("; denied in the logged run, and can carry data out"));
        finish_as_comment(writer);
        return;
    }
    bool writes = class == REQUEST_WRITING ||
                  (class == REQUEST_CLONING && text_ends(entry->pattern, TEXT("/**")));
    finish_line(writer, writes ? "can carry data out" : traffic_concern(traffic));
}

static bool write_patterns(struct rule_writer *writer, const struct observed_service *service,
                           enum request_class class)
{
    const struct pattern_set *patterns = &service->patterns[class];
    CLEANUP(pointer_free) void **sorted = tally_sorted(&patterns->by_pattern, NULL);
    for (size_t i = 0; sorted && sorted[i]; i++) {
        const struct path_pattern *entry = sorted[i];
        if (entry->covered || pattern_set_has_wider(patterns, entry))
            continue;
        for (size_t m = 0; pattern_method(m); m++)
            if (entry->methods & 1U << m)
                buffer_format(&writer->rule, "%s%c", pattern_method(m),
                              entry->methods >> (m + 1) ? ',' : ' ');
        add_origin(writer, service);
        buffer_add(&writer->rule, entry->pattern);
        finish_pattern(writer, entry, class, &service->traffic);
    }
    return sorted;
}

/* An MCP rule allows its event stream and the end of a session, too. */
static void cover_mcp_route(const struct observed_service *service, struct text path)
{
    uint32_t methods = pattern_method_bit(&(struct request_info){.method = TEXT("GET")}) |
                       pattern_method_bit(&(struct request_info){.method = TEXT("DELETE")});
    for (size_t i = 0; i < REQUEST_CLASSES; i++) {
        struct path_pattern *entry = hashmap_get(&service->patterns[i].by_pattern, path);
        if (entry && !(entry->methods & ~methods))
            entry->covered = true;
    }
}

static bool write_body_rules(struct rule_writer *writer, const struct observed_service *service)
{
    CLEANUP(pointer_free) void **sorted = tally_sorted(&service->body_rules, NULL);
    for (size_t i = 0; sorted && sorted[i]; i++) {
        const struct body_rule *rule = sorted[i];
        if (rule->covered || body_rule_is_implied(rule, sorted[i + 1]) ||
            body_rule_is_implied(rule, i > 0 ? sorted[i - 1] : NULL))
            continue;
        buffer_add(&writer->rule, rule->rule);
        buffer_format(&writer->note, "%s", humanize_count(rule->records, "request").text);
        if (!rule->passed) {
            buffer_add(&writer->note, TEXT("; denied in the logged run, and can carry data out"));
            finish_as_comment(writer);
            continue;
        }
        if (rule->api == API_MCP)
            cover_mcp_route(service, rule->path);
        finish_line(writer, rule->api == API_INFERENCE && !rule->is_least
                                ? "the provider can carry data anywhere"
                                : "can carry data out");
    }
    return sorted;
}

static bool needs_host_rule(const struct rule_writer *writer,
                            const struct observed_service *service)
{
    return service_needs_host_rule(writer->observed, service) && !service->in_preset;
}

static bool write_service(struct rule_writer *writer, const struct observed_service *service)
{
    if (needs_host_rule(writer, service)) {
        add_origin(writer, service);
        bool raw =
            service->protocol == PROTOCOL_TCP && (service->port == 80 || service->port == 443);
        finish_host_rule(writer, &service->traffic, raw ? "not HTTP or TLS, on a web port" : NULL);
        return true;
    }
    if (service->unmatchable) {
        add_origin(writer, service);
        buffer_format(&writer->note,
                      "%s that no method or path rule can allow: an ambiguous path, an unusual "
                      "method, a method override or a body on GET",
                      humanize_count(service->unmatchable, "request").text);
        finish_as_comment(writer);
    }
    if (service->unlisted_actions) {
        add_origin(writer, service);
        buffer_format(&writer->note,
                      "%s of a ref, tool or method that the log does not name in full, or past the "
                      "first %d; write a pattern for them",
                      humanize_count(service->unlisted_actions, "use").text, BODY_RULES_MAX);
        finish_as_comment(writer);
    }
    if (!write_body_rules(writer, service))
        return false;
    for (enum request_class class = 0; class < REQUEST_CLASSES; class ++)
        if (!write_patterns(writer, service, class))
            return false;
    return true;
}

/* A bare name allows ports 80 and 443, so it must not override a narrower rule for either. */
static bool bare_name_suffices(const struct rule_writer *writer, void **services,
                               struct observed_traffic *web)
{
    struct destination to = observed_destination(writer->host, NULL);
    if (writer->host->in_preset || to.host.address.version ||
        policy_judge_name(writer->observed->existing, &to.host).decision == DECISION_ALLOW)
        return false;
    for (; *services; services++) {
        const struct observed_service *service = *services;
        if (service_is_web(service) && !needs_host_rule(writer, service))
            return false;
        if (service_is_web(service))
            traffic_add(web, &service->traffic);
    }
    return web->connections || web->requests;
}

static void write_lookups(struct rule_writer *writer)
{
    if (writer->host->in_preset)
        return;
    add_host(writer);
    if (writer->host->lookups)
        buffer_format(&writer->note, "%s", humanize_count(writer->host->lookups, "look-up").text);
    finish_line(writer, "denied at the look-up, so the port is a guess");
}

static bool write_host(struct rule_writer *writer)
{
    CLEANUP(pointer_free) void **services = tally_sorted(&writer->host->services, NULL);
    if (!services)
        return false;
    uint64_t comments_before = writer->proposal->commented.count;
    struct observed_traffic web = {0};
    bool bare_name = bare_name_suffices(writer, services, &web);
    if (bare_name) {
        add_host(writer);
        finish_host_rule(writer, &web, NULL);
    }
    for (size_t i = 0; services[i]; i++) {
        const struct observed_service *service = services[i];
        if (service->needs_rule && !(bare_name && service_is_web(service)) &&
            !write_service(writer, service))
            return false;
    }
    bool unwritten = writer->eligibility == HOST_ELIGIBLE
                         ? !observed_host_is_new(writer->host)
                         : writer->proposal->commented.count == comments_before;
    if (unwritten)
        write_lookups(writer);
    return true;
}

static void write_wildcard(struct rule_writer *writer, struct wildcard_domain *domain)
{
    if (domain->proposed)
        return;
    domain->proposed = true;
    buffer_format(&writer->rule, "*.%s", domain->name.data);
    buffer_format(&writer->note, "%s such as %s: ", humanize_count(domain->names, "name").text,
                  writer->host->name.data);
    note_traffic(&domain->traffic, &writer->note);
    finish_line(writer, "a wildcard lets data out through DNS");
}

bool propose_rules(const struct observed *observed, struct proposal *proposal, struct error *error)
{
    struct rule_writer writer = {.observed = observed,
                                 .proposal = proposal,
                                 .rule = BUFFER(RULE_TEXT_MAX),
                                 .note = BUFFER(NOTE_LENGTH_MAX)};
    struct hashmap domains = {0};
    CLEANUP(pointer_free) void **hosts = tally_sorted(&observed->hosts, NULL);
    bool done = hosts && wildcards_find(observed, &domains);
    for (size_t i = 0; done && hosts[i]; i++) {
        writer.host = hosts[i];
        writer.eligibility = host_eligibility(writer.host);
        struct wildcard_domain *domain = wildcards_over(&domains, writer.host);
        if (domain)
            write_wildcard(&writer, domain);
        else if (writer.eligibility != HOST_ALREADY_COVERED && writer.eligibility != HOST_METADATA)
            done = write_host(&writer);
    }
    hashmap_free(&domains, free);
    buffer_free(&writer.rule);
    buffer_free(&writer.note);
    return done || error_memory(error);
}
