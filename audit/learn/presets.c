/*
 * A preset fits if its hosts were really used as that registry, and it would break nothing that
 * the log shows. Requests beyond it get rules of their own.
 */
#include "audit/learn/presets.h"

#include "audit/learn/comments.h"
#include "audit/learn/eligibility.h"
#include "audit/learn/heuristics.h"
#include "audit/tally.h"
#include "rules/preset.h"
#include "rules/psl.h"

#include <errno.h>

#define HOSTS_NAMED_MAX 4

/*
 * A preset is tried twice: first to see whether it fits, and then, if so, to
 * mark what it covers.
 */
struct simulation {
    const struct evidence *evidence;
    struct text name;
    const struct policy *preset;
    bool marking, breaks;
    size_t hosts;  /* that it has something to offer */
    bool namesake; /* one of them has its name as a label */
    struct traffic traffic;
    struct buffer note;
};

/* A pattern's "*" is judged as itself, which only a wildcard of the preset's can match. */
static bool allows_path(struct simulation *trial, const struct destination *to, uint32_t methods,
                        struct text path)
{
    bool allowed = true;
    for (size_t i = 0; route_method(i); i++) {
        struct text method = text_of(route_method(i));
        bool websocket = text_equal(method, TEXT("WEBSOCKET"));
        struct request_info request = {websocket ? TEXT("GET") : method, path, websocket, 0, 0};
        if (!(methods & 1U << i))
            continue;
        struct verdict verdict = policy_judge_request(trial->preset, to, &request);
        trial->breaks |= verdict.reason == REASON_DENY_RULE;
        allowed &= verdict_passes(verdict);
    }
    return allowed;
}

static bool allows_route(struct simulation *trial, const struct destination *to,
                         const struct route *route)
{
    if (!allows_path(trial, to, route->methods, route->pattern))
        return false;
    if (!text_ends(route->pattern, TEXT("/**")))
        return true;
    CLEANUP(buffer_free) struct buffer deeper = BUFFER(2 * PATTERN_LENGTH_MAX);
    buffer_format(&deeper, "%s/*/*/*/*/*/*/*/*", route->pattern.data);
    struct text shallower = text_head(route->pattern, route->pattern.length - 3);
    return !deeper.failed && allows_path(trial, to, route->methods, buffer_text(&deeper)) &&
           allows_path(trial, to, route->methods, shallower.length ? shallower : TEXT("/"));
}

static bool try_routes(struct simulation *trial, const struct destination *to,
                       struct routes *routes)
{
    bool useful = false;
    size_t position = 0;
    for (struct route *route; (route = hashmap_next(&routes->by_pattern, &position));) {
        bool covers = allows_route(trial, to, route) && !route->covered;
        route->covered |= covers && trial->marking;
        useful |= covers;
    }
    return useful;
}

/* True if the preset allows something here that nothing else does yet. */
static bool try_service(struct simulation *trial, const struct site *site, struct service *service)
{
    struct destination to = site_destination(site, service);
    struct verdict verdict = policy_judge_connection(trial->preset, &to);
    trial->breaks |= verdict.reason == REASON_DENY_RULE;
    if (!service->wanted || !verdict_passes(verdict))
        return false;
    bool whole = service_is_whole(trial->evidence, service) && service->protocol != PROTOCOL_HTTP;
    /* Behind a tunnel, a read-only preset would stop uploads, and strangers' buckets. */
    trial->breaks |= whole && policy_inspects(trial->preset, &to) &&
                     (traffic_is_upload(&service->traffic) || host_is_shared(to.host.text));
    bool useful = whole && !service->in_preset;
    for (size_t i = 0; i < ROUTE_CLASSES; i++)
        useful |= try_routes(trial, &to, &service->routes[i]);
    service->in_preset |= useful && trial->marking;
    return useful;
}

static void try_site(struct simulation *trial, struct site *site)
{
    struct destination to = site_destination(site, NULL);
    if (to.host.address.version || !verdict_passes(policy_judge_name(trial->preset, &to.host)))
        return;
    enum standing standing = site_standing(site);
    /* A preset must not bring in a host that is held back for what it turned out to be. */
    trial->breaks |= standing == STANDING_METADATA || standing == STANDING_INTERNAL ||
                     site->deny_ruled || standing == STANDING_ENCODED;
    bool useful = standing == STANDING_GOOD && site->services.count == 0 && !site->in_preset;
    trial->traffic.refused |= useful;
    site->in_preset |= trial->marking;
    size_t position = 0;
    for (struct service *service; (service = hashmap_next(&site->services, &position));) {
        if (standing == STANDING_GOOD && try_service(trial, site, service)) {
            traffic_add(&trial->traffic, &service->traffic);
            useful = true;
        }
    }
    for (struct text labels = site->name; useful && labels.length;)
        trial->namesake |= text_equal(text_split(&labels, '.'), trial->name);
    if (useful && trial->hosts++ < HOSTS_NAMED_MAX)
        buffer_format(&trial->note, "%s%s", trial->hosts > 1 ? ", " : "", site->name.data);
}

static void try_sites(struct simulation *trial, void **sites)
{
    trial->hosts = 0;
    trial->traffic = (struct traffic){0};
    buffer_truncate(&trial->note, 0);
    for (; *sites; sites++)
        try_site(trial, *sites);
}

/* One host out of many, such as a CDN's, is no reason to allow all the others. */
static bool is_in_use(const struct simulation *trial)
{
    struct rule_summary rule;
    size_t position = 0;
    size_t rules = 0;
    while (policy_next_rule(trial->preset, &position, &rule))
        rules++;
    bool mirror = text_has(trial->name, '@');
    return trial->hosts > 1 || (trial->hosts == 1 && (trial->namesake || mirror || rules == 1));
}

static void add_preset(struct simulation *trial, struct proposal *proposal)
{
    CLEANUP(buffer_free) struct buffer value = BUFFER(PATTERN_LENGTH_MAX);
    buffer_add(&value, trial->name);
    if (trial->hosts > HOSTS_NAMED_MAX)
        buffer_format(&trial->note, " and %zu more", trial->hosts - HOSTS_NAMED_MAX);
    if (trial->traffic.connections || trial->traffic.requests)
        buffer_add(&trial->note, TEXT(": "));
    note_traffic(&trial->traffic, &trial->note);
    note_concern(traffic_concern(&trial->traffic), proposal, &trial->note);
    proposal_add(&proposal->presets, &value, &trial->note);
}

static bool try_preset(const struct evidence *evidence, void **sites, struct text name,
                       struct proposal *proposal, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *preset = policy_from_preset(name, error);
    /* A mirror's URL is a guess from a hostile path, and need not be valid. */
    if (!preset)
        return error->number != ENOMEM;
    struct simulation trial = {
        .evidence = evidence, .name = name, .preset = preset, .note = BUFFER(NOTE_LENGTH_MAX)};
    try_sites(&trial, sites);
    if (!trial.breaks && is_in_use(&trial)) {
        trial.marking = true;
        try_sites(&trial, sites);
        add_preset(&trial, proposal);
    }
    buffer_free(&trial.note);
    return true;
}

bool propose_presets(struct evidence *evidence, struct proposal *proposal, struct error *error)
{
    CLEANUP(pointer_free) void **sites = keyed_sorted(&evidence->sites, NULL);
    CLEANUP(pointer_free) void **mirrors = keyed_sorted(&evidence->mirrors, NULL);
    if (!sites || !mirrors)
        return error_memory(error);
    for (size_t i = 0; i < preset_count(); i++) {
        struct preset_summary preset;
        if (!preset_describe(i, &preset, error))
            return false;
        if (!preset.needs_url &&
            !try_preset(evidence, sites, text_of(preset.name), proposal, error))
            return false;
    }
    for (void **mirror = mirrors; *mirror; mirror++)
        if (!try_preset(evidence, sites, *(struct text *)*mirror, proposal, error))
            return false;
    return true;
}
