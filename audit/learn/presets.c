/*
 * A preset fits if its hosts were really used as that registry, and it would break nothing that
 * the log shows. Requests beyond it get rules of their own.
 */
#include "audit/learn/presets.h"

#include "audit/learn/observed.h"
#include "audit/learn/path_patterns.h"
#include "audit/learn/proposal.h"
#include "audit/tally.h"
#include "rules/preset.h"
#include "rules/psl.h"

#include <errno.h>

#define HOSTS_NAMED_MAX 4

/*
 * A preset is tried twice: first to see whether it fits, and then, if so, to
 * mark what it covers.
 */
struct preset_trial {
    const struct observed *observed;
    struct text name;
    const struct policy *preset;
    bool marking, breaks;
    size_t hosts;      /* that it has something to offer */
    bool has_own_name; /* one of them has its name as a label */
    struct traffic traffic;
    struct buffer note;
};

/* A pattern's "*" is judged as itself, which only a wildcard of the preset's can match. */
static bool allows_path(struct preset_trial *trial, const struct destination *to, uint32_t methods,
                        struct text path)
{
    bool allowed = true;
    for (size_t i = 0; pattern_method(i); i++) {
        struct text method = text_of(pattern_method(i));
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

static bool allows_pattern(struct preset_trial *trial, const struct destination *to,
                           const struct path_pattern *entry)
{
    if (!allows_path(trial, to, entry->methods, entry->pattern))
        return false;
    if (!text_ends(entry->pattern, TEXT("/**")))
        return true;
    CLEANUP(buffer_free) struct buffer deeper = BUFFER(2 * PATTERN_LENGTH_MAX);
    buffer_format(&deeper, "%s/*/*/*/*/*/*/*/*", entry->pattern.data);
    struct text shallower = text_head(entry->pattern, entry->pattern.length - 3);
    return !deeper.failed && allows_path(trial, to, entry->methods, buffer_text(&deeper)) &&
           allows_path(trial, to, entry->methods, shallower.length ? shallower : TEXT("/"));
}

static bool try_patterns(struct preset_trial *trial, const struct destination *to,
                         struct pattern_set *patterns)
{
    bool useful = false;
    size_t position = 0;
    for (struct path_pattern *entry; (entry = hashmap_next(&patterns->by_pattern, &position));) {
        bool covers = allows_pattern(trial, to, entry) && !entry->covered;
        entry->covered |= covers && trial->marking;
        useful |= covers;
    }
    return useful;
}

/* True if the preset allows something here that nothing else does yet. */
static bool try_service(struct preset_trial *trial, const struct observed_host *host,
                        struct observed_service *service)
{
    struct destination to = observed_destination(host, service);
    struct verdict verdict = policy_judge_connection(trial->preset, &to);
    trial->breaks |= verdict.reason == REASON_DENY_RULE;
    if (!service->needs_rule || !verdict_passes(verdict))
        return false;
    bool whole = service_is_whole(trial->observed, service) && service->protocol != PROTOCOL_HTTP;
    /* Behind a tunnel, a read-only preset would stop uploads, and strangers' buckets. */
    trial->breaks |= whole && policy_inspects(trial->preset, &to) &&
                     (traffic_is_upload(&service->traffic) || host_is_shared(to.host.text));
    bool useful = whole && !service->in_preset;
    for (size_t i = 0; i < REQUEST_CLASSES; i++)
        useful |= try_patterns(trial, &to, &service->patterns[i]);
    service->in_preset |= useful && trial->marking;
    return useful;
}

static void try_host(struct preset_trial *trial, struct observed_host *host)
{
    struct destination to = observed_destination(host, NULL);
    if (to.host.address.version || !verdict_passes(policy_judge_name(trial->preset, &to.host)))
        return;
    enum eligibility eligibility = host_eligibility(host);
    /* A preset must not bring in a host that is held back for what it turned out to be. */
    trial->breaks |= eligibility == HOST_METADATA || eligibility == HOST_INTERNAL ||
                     host->hit_deny_rule || eligibility == HOST_LOOKS_ENCODED;
    bool useful = eligibility == HOST_ELIGIBLE && host->services.count == 0 && !host->in_preset;
    trial->traffic.refused |= useful;
    host->in_preset |= trial->marking;
    size_t position = 0;
    for (struct observed_service *service; (service = hashmap_next(&host->services, &position));) {
        if (eligibility == HOST_ELIGIBLE && try_service(trial, host, service)) {
            traffic_add(&trial->traffic, &service->traffic);
            useful = true;
        }
    }
    for (struct text labels = host->name; useful && labels.length;)
        trial->has_own_name |= text_equal(text_split(&labels, '.'), trial->name);
    if (useful && trial->hosts++ < HOSTS_NAMED_MAX)
        buffer_format(&trial->note, "%s%s", trial->hosts > 1 ? ", " : "", host->name.data);
}

static void try_hosts(struct preset_trial *trial, void **hosts)
{
    trial->hosts = 0;
    trial->traffic = (struct traffic){0};
    buffer_truncate(&trial->note, 0);
    for (; *hosts; hosts++)
        try_host(trial, *hosts);
}

/* One host out of many, such as a CDN's, is no reason to allow all the others. */
static bool is_in_use(const struct preset_trial *trial)
{
    struct rule_summary rule;
    size_t position = 0;
    size_t rules = 0;
    while (policy_next_rule(trial->preset, &position, &rule))
        rules++;
    bool mirror = text_has(trial->name, '@');
    return trial->hosts > 1 || (trial->hosts == 1 && (trial->has_own_name || mirror || rules == 1));
}

static void add_preset(struct preset_trial *trial, struct proposal *proposal)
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

static bool try_preset(const struct observed *observed, void **hosts, struct text name,
                       struct proposal *proposal, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *preset = policy_from_preset(name, error);
    /* A mirror's URL is a guess from a hostile path, and need not be valid. */
    if (!preset)
        return error->number != ENOMEM;
    struct preset_trial trial = {
        .observed = observed, .name = name, .preset = preset, .note = BUFFER(NOTE_LENGTH_MAX)};
    try_hosts(&trial, hosts);
    if (!trial.breaks && is_in_use(&trial)) {
        trial.marking = true;
        try_hosts(&trial, hosts);
        add_preset(&trial, proposal);
    }
    buffer_free(&trial.note);
    return true;
}

bool propose_presets(struct observed *observed, struct proposal *proposal, struct error *error)
{
    CLEANUP(pointer_free) void **hosts = tally_sorted(&observed->hosts, NULL);
    CLEANUP(pointer_free) void **mirrors = tally_sorted(&observed->mirrors, NULL);
    if (!hosts || !mirrors)
        return error_memory(error);
    for (size_t i = 0; i < preset_count(); i++) {
        struct preset_summary preset;
        if (!preset_describe(i, &preset, error))
            return false;
        if (!preset.needs_url &&
            !try_preset(observed, hosts, text_of(preset.name), proposal, error))
            return false;
    }
    for (void **mirror = mirrors; *mirror; mirror++)
        if (!try_preset(observed, hosts, *(struct text *)*mirror, proposal, error))
            return false;
    return true;
}
