#include "audit/learn/rules.h"

#include "audit/humanize.h"
#include "audit/learn/comments.h"
#include "audit/learn/eligibility.h"
#include "audit/learn/wildcards.h"
#include "audit/tally.h"
#include "rules/build.h"
#include "rules/psl.h"

#include <stdlib.h>

#define RULE_TEXT_MAX 2048

struct writer {
    const struct evidence *evidence;
    struct proposal *proposal;
    const struct site *site;
    enum standing standing;
    struct buffer rule, note; /* of the line being written */
};

static bool rule_is_valid(struct buffer *rule)
{
    const char *text = buffer_string(rule);
    struct error error;
    CLEANUP(policy_cleanup)
    struct policy *policy = text ? policy_from_rules(&text, 1, &error) : NULL;
    return policy;
}

static void hold_line(struct writer *writer)
{
    proposal_hold(writer->proposal, &writer->rule, &writer->note);
    buffer_truncate(&writer->rule, 0);
    buffer_truncate(&writer->note, 0);
}

/* Ends the line as a rule or, if its site or its spelling is unfit, as a comment. */
static void finish_line(struct writer *writer, const char *concern)
{
    if (writer->standing != STANDING_GOOD) {
        buffer_add(&writer->note, buffer_length(&writer->note) ? TEXT("; ") : TEXT(""));
        standing_explain(writer->standing, writer->site, &writer->note);
        hold_line(writer);
        return;
    }
    if (!rule_is_valid(&writer->rule)) {
        buffer_add(&writer->note, TEXT("; this is not a valid rule"));
        hold_line(writer);
        return;
    }
    if (!concern && writer->site->internal)
        concern = "the name also led to an internal address";
    if (!concern && writer->site->deny_ruled)
        concern = "a deny rule refused part of this host";
    note_concern(concern, writer->proposal, &writer->note);
    proposal_add(&writer->proposal->rules, &writer->rule, &writer->note);
    buffer_truncate(&writer->rule, 0);
    buffer_truncate(&writer->note, 0);
}

static void add_host(struct writer *writer)
{
    const struct text name = writer->site->name;
    buffer_format(&writer->rule, text_has(name, ':') ? "[%s]" : "%s", name.data);
}

static void add_origin(struct writer *writer, const struct service *service)
{
    static const char *const schemes[] = {
        [PROTOCOL_TCP] = "tcp://", [PROTOCOL_TLS] = "https://", [PROTOCOL_HTTP] = "http://"};
    if (service->protocol != PROTOCOL_TCP || service->port == 80 || service->port == 443)
        buffer_add(&writer->rule, text_of(schemes[service->protocol]));
    add_host(writer);
    if (!service_is_web(service))
        buffer_format(&writer->rule, ":%u", service->port);
}

static void finish_whole(struct writer *writer, const struct traffic *traffic, const char *concern)
{
    note_traffic(traffic, &writer->note);
    if (!concern && host_is_shared(writer->site->name.data))
        concern = "anyone can have a bucket on this host";
    finish_line(writer, traffic_concern(traffic) ? traffic_concern(traffic) : concern);
}

static void finish_route(struct writer *writer, const struct route *route, enum route_class class,
                         const struct traffic *traffic)
{
    buffer_format(&writer->note, "%s", amount_of(route->requests, "request").text);
    if (class == ROUTES_WRITING_REFUSED) {
        buffer_add(&writer->note, TEXT("; denied in the logged run, and can carry data out"));
        hold_line(writer);
        return;
    }
    bool writes = class == ROUTES_WRITING ||
                  (class == ROUTES_CLONING && text_ends(route->pattern, TEXT("/**")));
    finish_line(writer, writes ? "can carry data out" : traffic_concern(traffic));
}

static bool write_routes(struct writer *writer, const struct service *service,
                         enum route_class class)
{
    const struct routes *routes = &service->routes[class];
    CLEANUP(pointer_free) void **sorted = keyed_sorted(&routes->by_pattern, NULL);
    for (size_t i = 0; sorted && sorted[i]; i++) {
        const struct route *route = sorted[i];
        if (route->covered || routes_absorb(routes, route))
            continue;
        for (size_t m = 0; route_method(m); m++)
            if (route->methods & 1U << m)
                buffer_format(&writer->rule, "%s%c", route_method(m),
                              route->methods >> (m + 1) ? ',' : ' ');
        add_origin(writer, service);
        buffer_add(&writer->rule, route->pattern);
        finish_route(writer, route, class, &service->traffic);
    }
    return sorted;
}

static bool is_whole(const struct writer *writer, const struct service *service)
{
    return service_is_whole(writer->evidence, service) && !service->in_preset;
}

static bool write_service(struct writer *writer, const struct service *service)
{
    if (is_whole(writer, service)) {
        add_origin(writer, service);
        bool raw =
            service->protocol == PROTOCOL_TCP && (service->port == 80 || service->port == 443);
        finish_whole(writer, &service->traffic, raw ? "not HTTP or TLS, on a web port" : NULL);
        return true;
    }
    if (service->unruly) {
        add_origin(writer, service);
        buffer_format(&writer->note,
                      "%s that no method or path rule can allow: an ambiguous path, an unusual "
                      "method, a method override or a body on GET",
                      amount_of(service->unruly, "request").text);
        hold_line(writer);
    }
    for (enum route_class class = 0; class < ROUTE_CLASSES; class ++)
        if (!write_routes(writer, service, class))
            return false;
    return true;
}

/* The name alone allows both web ports, so it must not undo a narrower rule for either. */
static bool name_alone_will_do(const struct writer *writer, void **services, struct traffic *web)
{
    struct destination to = site_destination(writer->site, NULL);
    if (writer->site->in_preset || to.host.address.version ||
        policy_judge_name(writer->evidence->existing, &to.host).decision == DECISION_ALLOW)
        return false;
    for (; *services; services++) {
        const struct service *service = *services;
        if (service_is_web(service) && !is_whole(writer, service))
            return false;
        if (service_is_web(service))
            traffic_add(web, &service->traffic);
    }
    return web->connections || web->requests;
}

static void write_lookups(struct writer *writer)
{
    if (writer->site->in_preset)
        return;
    add_host(writer);
    if (writer->site->lookups)
        buffer_format(&writer->note, "%s", amount_of(writer->site->lookups, "look-up").text);
    finish_line(writer, "denied at the look-up, so the port is a guess");
}

static bool write_site(struct writer *writer)
{
    CLEANUP(pointer_free) void **services = keyed_sorted(&writer->site->services, NULL);
    if (!services)
        return false;
    uint64_t held_before = writer->proposal->held.count;
    struct traffic web = {0};
    bool name_alone = name_alone_will_do(writer, services, &web);
    if (name_alone) {
        add_host(writer);
        finish_whole(writer, &web, NULL);
    }
    for (size_t i = 0; services[i]; i++) {
        const struct service *service = services[i];
        if (service->wanted && !(name_alone && service_is_web(service)) &&
            !write_service(writer, service))
            return false;
    }
    bool untold = writer->standing == STANDING_GOOD ? !site_is_wanted(writer->site)
                                                    : writer->proposal->held.count == held_before;
    if (untold)
        write_lookups(writer);
    return true;
}

static void write_wildcard(struct writer *writer, struct domain *domain)
{
    if (domain->proposed)
        return;
    domain->proposed = true;
    buffer_format(&writer->rule, "*.%s", domain->name.data);
    buffer_format(&writer->note, "%s such as %s: ", amount_of(domain->names, "name").text,
                  writer->site->name.data);
    note_traffic(&domain->traffic, &writer->note);
    finish_line(writer, "a wildcard lets data out through DNS");
}

bool propose_rules(const struct evidence *evidence, struct proposal *proposal, struct error *error)
{
    struct writer writer = {.evidence = evidence,
                            .proposal = proposal,
                            .rule = BUFFER(RULE_TEXT_MAX),
                            .note = BUFFER(NOTE_LENGTH_MAX)};
    struct hashmap domains = {0};
    CLEANUP(pointer_free) void **sites = keyed_sorted(&evidence->sites, NULL);
    bool done = sites && wildcards_find(evidence, &domains);
    for (size_t i = 0; done && sites[i]; i++) {
        writer.site = sites[i];
        writer.standing = site_standing(writer.site);
        struct domain *domain = wildcards_over(&domains, writer.site);
        if (domain)
            write_wildcard(&writer, domain);
        else if (writer.standing != STANDING_SETTLED && writer.standing != STANDING_METADATA)
            done = write_site(&writer);
    }
    hashmap_free(&domains, free);
    buffer_free(&writer.rule);
    buffer_free(&writer.note);
    return done || error_memory(error);
}
