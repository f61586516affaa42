/*
 * A preset allows more than any one run used, so learn takes the narrowest form that the log
 * supports:
 *
 *   NAME:A,B   if requests show which packages or repositories were used
 *   NAME:inference  if requests to a model were read
 *   NAME@URL   for a mirror, since the URL already confines it
 *   NAME       if most of its hosts were used, and their paths are unknown or too many to list
 *
 * A form is used only if it would break nothing that the log shows. Whatever no preset covers gets
 * rules of its own.
 */
#include "audit/learn/presets.h"

#include "audit/learn/observed.h"
#include "audit/learn/path_patterns.h"
#include "audit/learn/proposal.h"
#include "audit/tally.h"
#include "rules/preset.h"
#include "rules/psl.h"

#include <errno.h>
#include <stdlib.h>

#define HOSTS_NAMED_MAX 4
#define NARROWING_NAMES_MAX 32
#define PRESET_TEXT_MAX ((NARROWING_NAMES_MAX + 2) * PATTERN_LENGTH_MAX)

/* A preset is tried twice: first to see whether it fits, then to mark what it covers. */
struct preset_trial {
    const struct observed *observed;
    const struct policy *preset;
    bool marking;
    bool narrowed;
    bool reaches_model; /* it covers a request to a model whose body was read */
    bool breaks;        /* it would refuse something in the log, or allow an ineligible host */
    bool open_ended;    /* it covers traffic whose paths are unknown, or were too many to list */
    size_t hosts;       /* on which it allows something new */
    struct observed_traffic traffic;
    struct program_set programs; /* gathered while `marking` */
    struct buffer note;
};

/* A pattern's "*" is judged as itself, so only a wildcard in the preset can match it. */
static bool allows_path(struct preset_trial *trial, const struct destination *to, uint32_t methods,
                        struct text path)
{
    bool allowed = true;
    for (size_t i = 0; pattern_method(i); i++) {
        struct text method = text_of(pattern_method(i));
        bool websocket = text_equal(method, TEXT("WEBSOCKET"));
        struct request_info request = {
            .method = websocket ? TEXT("GET") : method, .path = path, .websocket = websocket};
        if (!(methods & 1U << i))
            continue;
        struct verdict verdict = policy_judge_request(trial->preset, to, &request);
        trial->breaks |= verdict.reason == REASON_DENY_RULE;
        /* The bodies of these requests were not read, so a rule with conditions might deny them. */
        allowed &=
            verdict_passes(verdict) && policy_body_api(trial->preset, to, &request) == API_NONE;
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
        trial->open_ended |= covers && text_ends(entry->pattern, TEXT("/**"));
        useful |= covers;
    }
    return useful;
}

static bool try_model_routes(struct preset_trial *trial, const struct destination *to,
                             const struct hashmap *body_rules)
{
    bool useful = false;
    size_t position = 0;
    for (struct body_rule *rule; (rule = hashmap_next(body_rules, &position));) {
        struct request_info request = {
            .method = TEXT("POST"), .path = rule->path, .has_body = true, .api = API_INFERENCE};
        bool covers = rule->api == API_INFERENCE && !rule->covered &&
                      verdict_passes(policy_judge_request(trial->preset, to, &request));
        rule->covered |= covers && rule->is_least && trial->marking;
        useful |= covers;
    }
    trial->reaches_model |= useful;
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
    bool whole =
        service_needs_host_rule(trial->observed, service) && service->protocol != PROTOCOL_HTTP;
    /* The tunnel's requests are unknown, and may be uploads or for other buckets or names. */
    trial->breaks |=
        whole && policy_inspects(trial->preset, &to) &&
        (trial->narrowed || traffic_is_upload(&service->traffic) || host_is_shared(to.host.text));
    bool useful = whole && !service->in_preset;
    trial->open_ended |= useful;
    for (size_t i = 0; i < REQUEST_CLASSES; i++)
        useful |= try_patterns(trial, &to, &service->patterns[i]);
    useful |= trial->narrowed && try_model_routes(trial, &to, &service->body_rules);
    service->in_preset |= useful && trial->marking;
    return useful;
}

static void try_host(struct preset_trial *trial, struct observed_host *host)
{
    struct destination to = observed_destination(host, NULL);
    if (to.host.address.version || !verdict_passes(policy_judge_name(trial->preset, &to.host)))
        return;
    enum eligibility eligibility = host_eligibility(host);
    trial->breaks |= eligibility == HOST_METADATA || eligibility == HOST_INTERNAL ||
                     host->hit_deny_rule || eligibility == HOST_LOOKS_ENCODED;
    bool useful = eligibility == HOST_ELIGIBLE && host->services.count == 0 && !host->in_preset;
    trial->traffic.refused |= useful;
    trial->open_ended |= useful;
    host->in_preset |= trial->marking;
    size_t position = 0;
    for (struct observed_service *service; (service = hashmap_next(&host->services, &position));) {
        if (eligibility == HOST_ELIGIBLE && try_service(trial, host, service)) {
            traffic_add(&trial->traffic, &service->traffic);
            useful = true;
        }
    }
    if (useful && trial->marking && !program_set_merge(&trial->programs, &host->programs))
        trial->note.failed = true;
    if (useful && trial->hosts++ < HOSTS_NAMED_MAX)
        buffer_format(&trial->note, "%s%s", trial->hosts > 1 ? ", " : "", host->name.data);
}

static void try_hosts(struct preset_trial *trial, void **hosts)
{
    trial->hosts = 0;
    trial->traffic = (struct observed_traffic){0};
    buffer_truncate(&trial->note, 0);
    for (; *hosts; hosts++)
        try_host(trial, *hosts);
}

/* Using a few of a preset's hosts is no reason to allow the others. */
static bool uses_most_hosts(const struct preset_trial *trial)
{
    size_t hosts = 0;
    struct rule_summary rule;
    struct rule_summary later;
    for (size_t position = 0; policy_next_rule(trial->preset, &position, &rule);) {
        bool repeats = false;
        for (size_t ahead = position; policy_next_rule(trial->preset, &ahead, &later);)
            repeats |= text_equal(host_in_rule(rule.text), host_in_rule(later.text));
        hosts += !repeats;
    }
    return 2 * trial->hosts > hosts;
}

static void add_preset(struct preset_trial *trial, void **hosts, const struct buffer *value,
                       struct proposal *proposal)
{
    trial->marking = true;
    try_hosts(trial, hosts);
    if (trial->hosts > HOSTS_NAMED_MAX)
        buffer_format(&trial->note, " and %zu more", trial->hosts - HOSTS_NAMED_MAX);
    if (trial->traffic.connections || trial->traffic.requests)
        buffer_add(&trial->note, TEXT(": "));
    note_traffic(&trial->traffic, &trial->note);
    note_programs(&trial->programs, &trial->note);
    program_set_free(&trial->programs);
    note_concern(traffic_concern(&trial->traffic), proposal, &trial->note);
    proposal_add(&proposal->presets, value, &trial->note);
}

static void trial_free(struct preset_trial *trial)
{
    policy_release(trial->preset);
    buffer_free(&trial->note);
}

/* The search for the names by which one preset can be narrowed. */
struct preset_narrowing {
    struct text preset, url; /* NAME, and @URL or nothing */
    struct hashmap names;    /* values are texts */
    bool impossible;         /* there are too many names to list */
};

static void narrowing_free(struct preset_narrowing *narrowing)
{
    hashmap_free(&narrowing->names, free);
}

static bool narrowed_allows(const struct preset_narrowing *narrowing, const char *name,
                            const char *suffix, const struct destination *to,
                            const struct path_pattern *entry)
{
    struct error ignored;
    CLEANUP(buffer_free) struct buffer text = BUFFER(PRESET_TEXT_MAX);
    buffer_format(&text, "%.*s:%s%s%.*s", TEXT_ARGUMENTS(narrowing->preset), name, suffix,
                  TEXT_ARGUMENTS(narrowing->url));
    CLEANUP(trial_free)
    struct preset_trial trial = {.preset = policy_from_preset(buffer_text(&text), &ignored)};
    return trial.preset && allows_pattern(&trial, to, entry);
}

/* Spells path segments as a name: "acme/app.git" as "acme/app", "@acme%2fui" as "@acme/ui". */
static bool spell_name(struct text segments, struct buffer *name)
{
    segments.length -= text_ends(segments, TEXT(".git")) ? sizeof ".git" - 1 : 0;
    buffer_truncate(name, 0);
    while (segments.length) {
        bool slash = text_starts_nocase(segments, TEXT("%2f"));
        char byte = (char)(slash ? '/' : segments.data[0]);
        bool first = buffer_length(name) == 0;
        /* Refuses the preset syntax's separators, and a part that is only a wildcard. */
        if (text_has(TEXT(",: "), byte) || (byte == '@' && !first) ||
            (byte == '*' && (first || text_ends(buffer_text(name), TEXT("/")))))
            return false;
        buffer_add_byte(name, (uint8_t)byte);
        segments = text_skip(segments, slash ? 3 : 1);
    }
    return buffer_length(name) && buffer_string(name);
}

/*
 * Tries each segment, and each pair of segments, as the name. It is the name if the preset allows
 * the pattern when narrowed to it, and not when narrowed to another name.
 */
static bool find_name(struct preset_narrowing *narrowing, const struct destination *to,
                      const struct path_pattern *entry)
{
    CLEANUP(buffer_free) struct buffer name = BUFFER(PATTERN_LENGTH_MAX);
    for (struct text rest = text_skip(entry->pattern, 1); rest.length; text_split(&rest, '/')) {
        size_t one = text_find(rest, '/');
        size_t lengths[] = {one, one + 1 + text_find(text_skip(rest, one + 1), '/')};
        for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++) {
            if (!spell_name(text_head(rest, lengths[i]), &name) ||
                !narrowed_allows(narrowing, buffer_string(&name), "", to, entry))
                continue;
            return narrowed_allows(narrowing, buffer_string(&name), "x", to, entry) ||
                   tally_get(&narrowing->names, buffer_text(&name), sizeof(struct text));
        }
    }
    narrowing->impossible |= text_ends(entry->pattern, TEXT("/**"));
    return true;
}

static bool find_names(struct preset_narrowing *narrowing, const struct policy *whole,
                       const struct observed_host *host)
{
    struct preset_trial trial = {.preset = whole};
    const struct observed_service *service;
    for (size_t position = 0; (service = hashmap_next(&host->services, &position));) {
        struct destination to = observed_destination(host, service);
        for (size_t i = 0;
             i < REQUEST_CLASSES && verdict_passes(policy_judge_connection(whole, &to)); i++) {
            const struct path_pattern *entry;
            for (size_t at = 0; (entry = hashmap_next(&service->patterns[i].by_pattern, &at));)
                if (!entry->covered && allows_pattern(&trial, &to, entry) &&
                    !find_name(narrowing, &to, entry))
                    return false;
        }
    }
    narrowing->impossible |= narrowing->names.count > NARROWING_NAMES_MAX;
    return true;
}

/* Appends NAME:A,B[@URL], unless there are no names or too many. Fails if out of memory. */
static bool narrow(struct text name, const struct policy *whole, void **hosts, struct buffer *out)
{
    size_t at = text_find(name, '@');
    CLEANUP(narrowing_free)
    struct preset_narrowing narrowing = {.preset = text_head(name, at), .url = text_skip(name, at)};
    for (; *hosts; hosts++)
        if (!find_names(&narrowing, whole, *hosts))
            return false;
    if (narrowing.impossible || !narrowing.names.count)
        return true;
    CLEANUP(pointer_free) void **names = tally_sorted(&narrowing.names, NULL);
    buffer_add(out, narrowing.preset);
    for (size_t i = 0; names && names[i]; i++)
        buffer_format(out, "%c%s", i ? ',' : ':', ((const struct text *)names[i])->data);
    buffer_add(out, narrowing.url);
    return names && !out->failed;
}

static bool try_preset(const struct observed *observed, void **hosts, struct text name,
                       struct proposal *proposal, struct error *error)
{
    CLEANUP(trial_free)
    struct preset_trial whole = {.observed = observed,
                                 .preset = policy_from_preset(name, error),
                                 .note = BUFFER(NOTE_LENGTH_MAX)};
    /* A mirror's URL is a guess from a hostile path, and need not be valid. */
    if (!whole.preset)
        return error->number != ENOMEM;
    try_hosts(&whole, hosts);
    if (whole.breaks || !whole.hosts)
        return true;
    CLEANUP(buffer_free) struct buffer value = BUFFER(PRESET_TEXT_MAX);
    if (!narrow(name, whole.preset, hosts, &value))
        return error_memory(error);
    CLEANUP(trial_free)
    struct preset_trial narrowed = {
        .observed = observed,
        .narrowed = true,
        .note = BUFFER(NOTE_LENGTH_MAX),
        .preset = buffer_length(&value) ? policy_from_preset(buffer_text(&value), error) : NULL};
    if (narrowed.preset)
        try_hosts(&narrowed, hosts);
    if (narrowed.hosts && !narrowed.breaks) {
        add_preset(&narrowed, hosts, &value, proposal);
    } else if ((whole.open_ended || text_has(name, '@')) && uses_most_hosts(&whole)) {
        buffer_truncate(&value, 0);
        buffer_add(&value, name);
        add_preset(&whole, hosts, &value, proposal);
    }
    return true;
}

static bool try_inference(const struct observed *observed, void **hosts, const char *name,
                          struct proposal *proposal, struct error *error)
{
    CLEANUP(buffer_free) struct buffer value = BUFFER(PRESET_TEXT_MAX);
    buffer_format(&value, "%s:inference", name);
    CLEANUP(trial_free)
    struct preset_trial trial = {.observed = observed,
                                 .narrowed = true,
                                 .preset = policy_from_preset(buffer_text(&value), error),
                                 .note = BUFFER(NOTE_LENGTH_MAX)};
    if (!trial.preset)
        return false;
    try_hosts(&trial, hosts);
    if (trial.reaches_model && !trial.breaks)
        add_preset(&trial, hosts, &value, proposal);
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
        if (!preset_describe(i, &preset, error) ||
            (preset.has_inference && !try_inference(observed, hosts, preset.name, proposal, error)))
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
